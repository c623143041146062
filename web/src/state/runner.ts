// Sends cells to the session in order. Runs wait here while the connection is down, and are sent again under
// the same id if it drops before the reply, which the protocol makes safe.
import { batch } from "@preact/signals";
import { Refusal, refusedWith, type Status } from "../api/protocol";
import { connection, listen, request } from "../api/socket";
import { finish } from "../model/events";
import { type Cell, newExecutionId } from "../model/notebook";
import { describeError } from "./notices";
import { changeCell, notebook, place, sessionName } from "./page";
import { ensureSession, forgetSession, hasSession, onEvent } from "./session";

const RETRY_MS = 1000;

interface Waiting {
  cell: string;
  execution: string;
  code: string;
  /** The run before it in the same batch. The session cancels this one if that failed while it was on its way. */
  requires?: string;
  /** The life of the session that may already have it. */
  sentTo?: string;
}

let outbox: Waiting[] = [];
let sending = false;
/** This tab's executions that have not ended. */
const unfinished = new Set<string>();

/** In someone else's session, a failure of ours must not cancel what they have queued. */
const stopsOnError = (): boolean => place.peek()?.kind === "notebook";

function settle({ cell: id, execution }: Waiting, status: Status, error?: Refusal): void {
  unfinished.delete(execution);
  const failure = error && { code: error.code, message: describeError(error) };
  const variables = status === "lost" ? "lost" : "kept";
  changeCell(id, (cell) =>
    cell.run?.execution === execution ? finish(cell, { status, variables, error: failure }) : cell,
  );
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
  await request("execute", { session, code, requires, stop_on_error: stopsOnError() }, execution);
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

export function runCells(cells: readonly Cell[]): void {
  const chosen = new Set(cells.map((cell) => cell.id));
  let previous: string | undefined;
  const prepare = (cell: Cell): Cell => {
    if (!chosen.has(cell.id) || cell.type !== "code") return cell;
    if (!cell.source.trim()) return { ...cell, outputs: [], count: null, run: undefined };
    const execution = newExecutionId(notebook.peek(), cell);
    outbox.push({ cell: cell.id, execution, code: cell.source, requires: previous });
    previous = execution;
    return { ...cell, outputs: [], count: null, run: { execution, code: cell.source, phase: "unsent" } };
  };
  notebook.value = { ...notebook.value, cells: notebook.value.cells.map(prepare) };
  void drain();
}

export async function interrupt(): Promise<void> {
  cancelOutbox();
  if (hasSession.peek()) await request("interrupt", { session: sessionName.peek() });
}

export async function restart(): Promise<void> {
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
