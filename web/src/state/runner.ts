// Sends cells to the session in order. Runs wait here while the connection is down, and are sent again under
// the same id if it drops before the reply, which the protocol makes safe.
import { batch } from "@preact/signals";
import { Refusal, refusedWith, type Status } from "../api/protocol";
import { connection, listen, request } from "../api/socket";
import { finish } from "../model/events";
import {
  type Cell,
  includingRemoved,
  isActive,
  isUnvetted,
  markUnvetted,
  newExecutionId,
} from "../model/notebook";
import { plural } from "../model/words";
import { describeError, notify } from "./notices";
import { changeCell, notebook, sessionName } from "./page";
import { ensureSession, forgetSession, hasSession, onEvent } from "./session";

const RETRY_MS = 1000;

interface Waiting {
  execution: string;
  code: string;
  /** Our run before it. If that fails the session cancels this one, and nothing that others have queued. */
  requires?: string;
  /** The life of the session that may already have it. */
  sentTo?: string;
}

let outbox: Waiting[] = [];
let sending = false;
/** This tab's executions that have not ended. */
const unfinished = new Set<string>();
/** Runs that the person has just stopped. What they run next must not fail with those. */
let stopped = new Set<string | undefined>();
/** The run that this tab queued last. */
let latest: string | undefined;

/** What a new run waits behind: the latest of ours that is still under way. */
function lastUnderWay(): string | undefined {
  const ours = notebook
    .peek()
    .cells.flatMap((cell) => (isActive(cell) && !cell.run?.by ? [cell.run?.execution] : []));
  return (ours.includes(latest) ? [latest] : ours).findLast((execution) => !stopped.has(execution));
}

function settle({ execution }: Waiting, status: Status, error?: Refusal): void {
  unfinished.delete(execution);
  const failure = error && { code: error.code, message: describeError(error) };
  const variables = status === "lost" ? "lost" : "kept";
  const end = (cell: Cell): Cell =>
    cell.run?.execution === execution ? finish(cell, { status, variables, error: failure }) : cell;
  notebook.value = includingRemoved(notebook.value, (all) => ({ ...all, cells: all.cells.map(end) }));
}

function cancelOutbox(): void {
  // One that may have arrived will be ended by the session's own `done`.
  const cancelled = outbox.filter((waiting) => !waiting.sentTo);
  outbox = outbox.filter((waiting) => waiting.sentTo);
  batch(() => {
    for (const waiting of cancelled) settle(waiting, "cancelled");
  });
}

async function send(waiting: Waiting): Promise<void> {
  const session = await ensureSession();
  const { incarnation } = notebook.peek().cursor;
  if (!outbox.includes(waiting)) return;
  // Code runs at most once, so what an earlier session may have run is not given to a new one.
  if (waiting.sentTo && waiting.sentTo !== incarnation) return settle(waiting, "lost");
  waiting.sentTo = incarnation;
  const { execution, code, requires } = waiting;
  unfinished.add(execution);
  await request("execute", { session, code, requires, client: { notebook: true } }, execution);
}

async function drain(): Promise<void> {
  if (sending) return;
  sending = true;
  for (let waiting = outbox[0]; waiting && connection.peek() === "open"; waiting = outbox[0]) {
    try {
      await send(waiting);
    } catch (error) {
      if (!(error instanceof Refusal) || refusedWith(error, "unavailable", "rate_limited", "unauthorized")) {
        setTimeout(drain, RETRY_MS);
        break;
      }
      if (error.code === "not_found" && waiting.sentTo) {
        waiting.sentTo = undefined;
        forgetSession();
        continue;
      }
      settle(waiting, "error", error);
      outbox = outbox.filter((other) => other !== waiting);
      cancelOutbox();
    }
    outbox = outbox.filter((other) => other !== waiting);
  }
  sending = false;
}

function reportPassedOver(count: number): void {
  const text = `${plural(count, "cell")} ${count === 1 ? "was" : "were"} passed over.`;
  notify(`${text} Code that someone else sent does not run as yours unless it has been approved.`, "warning");
}

export function runCells(cells: readonly Cell[]): void {
  const passedOver = cells.filter((cell) => cell.type === "code" && cell.source.trim() && isUnvetted(cell));
  if (passedOver.length) reportPassedOver(passedOver.length);
  const chosen = new Set(cells.filter((cell) => !passedOver.includes(cell)).map((cell) => cell.id));
  let previous = lastUnderWay();
  const prepare = (cell: Cell): Cell => {
    if (!chosen.has(cell.id) || cell.type !== "code") return cell;
    if (!cell.source.trim())
      return markUnvetted({ ...cell, outputs: [], count: null, run: undefined }, false);
    const execution = newExecutionId(notebook.peek(), cell);
    outbox.push({ execution, code: cell.source, requires: previous });
    previous = latest = execution;
    return { ...cell, outputs: [], count: null, run: { execution, code: cell.source, phase: "unsent" } };
  };
  notebook.value = { ...notebook.value, cells: notebook.value.cells.map(prepare) };
  void drain();
}

/** The person has looked at someone else's code, and runs it under their own token. */
export function runAsOwn(cell: Cell): void {
  const adopted = markUnvetted({ ...cell, run: undefined }, false);
  changeCell(cell.id, () => adopted);
  runCells([adopted]);
}

function noteStopped(cells: readonly Cell[]): void {
  const still = notebook.peek().cells.filter((cell) => stopped.has(cell.run?.execution));
  stopped = new Set([...still, ...cells].filter(isActive).map((cell) => cell.run?.execution));
}

/** Stops one cell's run, and with it the runs of ours that wait behind it. */
export async function stopCell(cell: Cell): Promise<void> {
  const execution = cell.run?.execution;
  noteStopped([cell]);
  const unsent = outbox.findIndex((waiting) => waiting.execution === execution && !waiting.sentTo);
  if (unsent < 0) await request("interrupt", { session: sessionName.peek(), execution });
  else for (const waiting of outbox.splice(unsent)) settle(waiting, "cancelled");
}

export async function interrupt(): Promise<void> {
  noteStopped(notebook.peek().cells);
  cancelOutbox();
  if (hasSession.peek()) await request("interrupt", { session: sessionName.peek() });
}

export async function restart(): Promise<void> {
  noteStopped(notebook.peek().cells);
  cancelOutbox();
  if (hasSession.peek()) await request("restart", { session: sessionName.peek() });
}

export function startRunner(): void {
  listen({ opened: () => void drain() });
  onEvent((event) => {
    if (event.type !== "done" || !unfinished.delete(event.execution)) return;
    if (event.status !== "ok" && event.status !== "cancelled") cancelOutbox();
  });
}
