// Keeps the state of the session's widgets: from comm events as they come, and from the kernel for those that
// the page missed. Nothing here runs code or wakes a session.
import { signal } from "@preact/signals";
import { readLog } from "../api/log";
import { type CommEvent, type Json, refusedWith, type SessionEvent } from "../api/protocol";
import { request } from "../api/socket";
import { applyComm, linkedBy, type Model, type Models, stateIn } from "../model/widgets";
import { notebook, sessionName } from "./page";
import { hasSession, onEvent, revision, sessionState } from "./session";
import { takingTurns } from "./turns";

const IDS_AT_ONCE = 1000;

export interface Follower {
  /** The models that it shows. */
  readonly held: ReadonlySet<string>;
  /** `event` is missing when the change was found by asking the kernel. */
  changed(id: string, state: Json, event?: CommEvent): void;
  closed(id: string): void;
}

const models: Models = new Map();
const links = new Set<string>();
const followers = new Set<Follower>();
/** Rises when a widget has gone, so that its output can say so. */
export const losses = signal(0);

/** The comm events that come while the kernel or the log is being asked. */
let meanwhile: CommEvent[] | undefined;
const inTurn = takingTurns();
/** Whether the kernel may have other state than `models`, as after a rollback or a pause. */
let inDoubt = false;
let hasReadLog = false;
let lastSeq = 0;

export const knownModel = (id: string): Model | undefined => models.get(id);

export const linksOf = (id: string): string[] =>
  [...links].filter((link) => models.has(link) && linkedBy(models.get(link) as Model).includes(id));

export function follow(follower: Follower): () => void {
  followers.add(follower);
  return () => followers.delete(follower);
}

function forget(id: string): void {
  models.delete(id);
  links.delete(id);
  for (const follower of followers) {
    if (!follower.held.has(id)) continue;
    follower.closed(id);
    losses.value += 1;
  }
}

function announce(id: string, state: Json, event?: CommEvent): void {
  const ends = linkedBy(models.get(id) as Model);
  if (ends.length) links.add(id);
  for (const follower of followers)
    if ([id, ...ends].some((one) => follower.held.has(one))) follower.changed(id, state, event);
}

function receive(event: SessionEvent): void {
  const wentBack = event.type === "done" ? event.variables !== "kept" : event.type === "rewound";
  if (wentBack || event.type === "status" || (lastSeq && event.seq !== lastSeq + 1)) doubt();
  lastSeq = event.seq;
  if (event.type !== "comm") return;
  meanwhile?.push(event);
  const changed = applyComm(models, event);
  if (changed && event.action === "comm_close") forget(event.content.comm_id);
  else if (changed) announce(event.content.comm_id, changed, event);
}

async function askKernel(ids: readonly string[]): Promise<Models> {
  const found: Models = new Map();
  for (let at = 0; at < ids.length; at += IDS_AT_ONCE) {
    const reply = await request<{ models: Record<string, Json & { buffers: string[] }>; seq: number }>(
      "widgets",
      {
        session: sessionName.peek(),
        models: ids.slice(at, at + IDS_AT_ONCE),
        wake: false,
      },
    );
    for (const [id, model] of Object.entries(reply.models))
      found.set(id, { state: stateIn(model, model.buffers), seq: reply.seq });
  }
  return found;
}

/** A busy or paused kernel cannot be asked, but its log tells of a progress bar just as well. */
async function askLog(): Promise<Models> {
  const found: Models = new Map();
  await readLog(sessionName.peek(), notebook.peek().cursor.seq, (event) => {
    if (event.type === "comm") applyComm(found, event);
  });
  for (const id of models.keys()) found.delete(id);
  hasReadLog = inDoubt = true;
  return found;
}

async function learn(source: () => Promise<Models>): Promise<Models> {
  const missed: CommEvent[] = [];
  meanwhile = missed;
  try {
    const found = await source();
    for (const event of missed) applyComm(found, event);
    for (const [id, model] of found) models.set(id, model);
    for (const [id, { state }] of found) announce(id, state);
    return found;
  } finally {
    meanwhile = undefined;
  }
}

/** Nothing if the session has no such widget. Rejects with `conflict` if that cannot be told yet. */
export async function findModel(id: string): Promise<Model | undefined> {
  if (models.has(id) || !hasSession.peek()) return models.get(id);
  return inTurn(async () => {
    try {
      if (!models.has(id)) await learn(() => askKernel([id]));
    } catch (error) {
      if (refusedWith(error, "conflict") && !hasReadLog) await learn(askLog);
      if (!models.has(id)) throw error;
    }
    return models.get(id);
  });
}

function doubt(): void {
  inDoubt = models.size > 0;
  if (inDoubt) void inTurn(settleDoubt);
}

async function settleDoubt(): Promise<void> {
  if (!inDoubt || sessionState.peek() !== "ready") return;
  inDoubt = false;
  const before = [...models.keys()];
  const shown = before.filter((id) => [...followers].some(({ held }) => held.has(id)));
  try {
    const found = await learn(() => askKernel(shown));
    for (const id of before) if (!found.has(id)) forget(id);
  } catch {
    inDoubt = true; // The kernel is busy. The end of its cell brings another try.
  }
}

export function startWidgets(): void {
  onEvent(receive);
  revision.subscribe(() => inDoubt && void inTurn(settleDoubt));
  sessionState.subscribe((state) => {
    if (state !== "none" && state !== "closed") return;
    for (const id of [...models.keys()]) forget(id);
    hasReadLog = false;
  });
}
