// Follows the page's session: attaches at the notebook's place in the log, and folds events into the cells.
import { batch, computed, signal } from "@preact/signals";
import { call, sessionPath } from "../api/http";
import {
  type Gap,
  type Prompt,
  refusedFor,
  refusedWith,
  type SessionEvent,
  type SessionState,
  type SessionSummary,
  type Skipped,
} from "../api/protocol";
import { listen, request } from "../api/socket";
import { applyEvent, loseLatestRun, startOver } from "../model/events";
import { applyToJobs, type Job, loseJobs } from "../model/jobs";
import { isActive } from "../model/notebook";
import { home, sessionHome } from "./home";
import { describeError, notify } from "./notices";
import { notebook, place, sessionName, viewer } from "./page";
import { chosenOptions } from "./surroundings";

const FOLD_EVERY_MS = 25;
const RETRY_MS = 2000;
/** Sent as a fallback, which unlike `history` is no conflict with a session that exists. */
const UNDO_HISTORY = 30;

/** `none` when no session of that name exists. */
export const sessionState = signal<SessionState | "none" | "unknown">("unknown");
export const sessionReason = signal<string | undefined>(undefined);
/** When a paused or lost session will be closed. */
export const sessionExpiry = signal<number | undefined>(undefined);
/** How long a paused session is kept, and whether its files go with it. */
export const retention = signal<{ seconds?: number; withFiles: boolean }>({ withFiles: true });
/** Those of the session that the page follows, or last followed. */
export const sessionOptions = signal<{ workspace?: string; environment?: string; network?: boolean }>({});
/** What the pause could not save; undefined until that is known. */
export const notSaved = signal<readonly Skipped[] | undefined>(undefined);
/** Whether there is no session because the last one expired. */
export const hasExpired = signal(false);
export const openPrompts = signal<ReadonlyMap<string, Prompt>>(new Map());
/** Rises whenever the variables or files may have changed. */
export const revision = signal(0);
export const jobs = signal<readonly Job[]>([]);
export const historyMissing = signal(false);
export const busy = computed(() =>
  [...notebook.value.cells, ...(notebook.value.removed ?? [])].some(isActive),
);
export const hasSession = computed(() => !["none", "unknown", "closed"].includes(sessionState.value));

const eventListeners: ((event: SessionEvent) => void)[] = [];
let arrived: (SessionEvent | Gap)[] = [];
let foldTimer: ReturnType<typeof setTimeout> | undefined;
let attached = false;
let attaching: Promise<void> | undefined;
let creating: Promise<void> | undefined;

export const onEvent = (listener: (event: SessionEvent) => void): void => void eventListeners.push(listener);

async function askWhatWasNotSaved(): Promise<void> {
  const summary = await call<SessionSummary>("GET", sessionPath(sessionName.peek())).catch(() => undefined);
  if (summary?.state === "paused") notSaved.value = summary.skipped ?? [];
}

function track(event: SessionEvent, prompts: Map<string, Prompt>): void {
  if (event.type === "ask_user") prompts.set(event.prompt, event);
  if (event.type === "answered") prompts.delete(event.prompt);
  if (["done", "rewound", "job_done", "status"].includes(event.type)) revision.value += 1;
  if (event.type === "status") {
    sessionState.value = event.state;
    sessionReason.value = event.reason;
    sessionExpiry.value = event.expires_at;
    notSaved.value = undefined;
    if (event.state === "paused" && attached) void askWhatWasNotSaved();
    if (event.state === "closed") attached = false;
  }
}

// The first event is drawn at once; a flood is drawn a few times a second.
function fold(): void {
  clearTimeout(foldTimer);
  foldTimer = arrived.length ? setTimeout(fold, FOLD_EVERY_MS) : undefined;
  const events = arrived;
  arrived = [];
  if (!events.length) return;
  const options = { codeFromLog: place.peek()?.kind === "session", viewerToken: viewer.peek()?.token_id };
  const prompts = new Map(openPrompts.peek());
  batch(() => {
    for (const event of events) {
      const before = notebook.peek();
      notebook.value = applyEvent(before, event, options);
      if (notebook.peek() === before) continue;
      const lastCell =
        event.type === "job_started" ? before.cells.findLast((cell) => cell.run)?.id : undefined;
      jobs.value = applyToJobs(jobs.peek(), event, lastCell);
      if (event.type === "gap") historyMissing.value = true;
      else {
        track(event, prompts);
        for (const listener of eventListeners) listener(event);
      }
    }
    if (events.some(({ type }) => type === "ask_user" || type === "answered")) openPrompts.value = prompts;
  });
  // The missing events may have changed the session's state and prompts, which attaching gives anew.
  if (attached && !attaching && events.some(({ type }) => type === "gap")) {
    attached = false;
    void lookForSession();
  }
}

function markAbsent(expired = false): void {
  batch(() => {
    hasExpired.value = expired;
    if (notebook.value.cursor.incarnation) notebook.value = startOver(notebook.value, undefined);
    jobs.value = loseJobs(jobs.value);
    openPrompts.value = new Map();
    sessionState.value = "none";
  });
}

async function attachTo(summary: SessionSummary): Promise<void> {
  const { session, incarnation, seq } = summary;
  fold();
  const { cursor } = notebook.value;
  if (cursor.incarnation !== incarnation || summary.state === "lost") jobs.value = loseJobs(jobs.value);
  if (cursor.incarnation !== incarnation) notebook.value = startOver(notebook.value, incarnation);
  // Only a Redis that lost its newest writes is behind a cursor.
  else if (cursor.seq > seq) notebook.value = { ...notebook.value, cursor: { ...cursor, seq } };
  const after = notebook.value.cursor.seq;
  const reply = await request<{ state: SessionState; prompts?: Prompt[]; expires_at?: number }>("attach", {
    session,
    incarnation,
    after,
  });
  batch(() => {
    fold();
    attached = reply.state !== "closed";
    sessionState.value = reply.state;
    if (reply.state === "lost") notebook.value = loseLatestRun(notebook.value);
    sessionExpiry.value = reply.expires_at;
    sessionOptions.value = summary.options ?? {};
    retention.value = { seconds: summary.paused_ttl_s, withFiles: !summary.options?.workspace };
    const { workspace, cwd = "" } = summary.options ?? {};
    sessionHome.value = workspace ? { workspace, folder: cwd } : undefined;
    if (reply.state === "paused") void askWhatWasNotSaved();
    openPrompts.value = new Map((reply.prompts ?? []).map((prompt) => [prompt.prompt, prompt]));
    revision.value += 1;
  });
}

function attach(find: () => Promise<SessionSummary>): Promise<void> {
  attaching ??= find()
    .then(attachTo)
    .finally(() => {
      attaching = undefined;
    });
  return attaching;
}

/** Attaches if the session exists. Never makes one: an open tab that runs nothing costs the server nothing. */
export async function lookForSession(): Promise<void> {
  if (attached) return;
  try {
    await attach(() => call("GET", sessionPath(sessionName.peek())));
  } catch (error) {
    if (refusedWith(error, "not_found")) markAbsent(refusedFor(error, "expired"));
    else if (refusedWith(error, "unavailable", "conflict", "rate_limited"))
      setTimeout(lookForSession, RETRY_MS);
    else if (!refusedWith(error, "unauthorized")) notify(describeError(error), "danger");
  }
}

async function create(): Promise<void> {
  await attaching?.catch(() => {});
  if (attached) return;
  const session = sessionName.peek();
  await attach(async () => {
    const { workspace, folder } = home.peek() ?? {};
    const options = { session, workspace, cwd: folder || undefined, ...(await chosenOptions()) };
    // A session from before the notebook was moved has other options, and is still its session.
    const refusal = await call("POST", "v1/sessions", { ...options, fallback_history: UNDO_HISTORY }).then(
      () => undefined,
      (error) => (refusedWith(error, "conflict") ? error : Promise.reject(error)),
    );
    return call<SessionSummary>("GET", sessionPath(session)).catch((error) =>
      Promise.reject(refusal ?? error),
    );
  });
}

/** Resolves once the page follows a live session, which it makes if need be. */
export async function ensureSession(): Promise<string> {
  if (!attached) {
    creating ??= create().finally(() => {
      creating = undefined;
    });
    await creating;
  }
  return sessionName.peek();
}

export function forgetSession(): void {
  attached = false;
  markAbsent();
}

export function followSession(knownAbsent: boolean): void {
  let skipLookUp = knownAbsent;
  if (knownAbsent) sessionState.value = "none";
  listen({
    opened() {
      if (!skipLookUp) void lookForSession();
      skipLookUp = false;
    },
    dropped() {
      attached = false;
    },
    detached(session) {
      if (session !== sessionName.peek()) return;
      attached = false;
      void lookForSession();
    },
    received(event) {
      if (event.session !== sessionName.peek()) return;
      arrived.push(event);
      if (!foldTimer || event.type === "done" || event.type === "ask_user") foldSoon();
    },
  });
}

function foldSoon(): void {
  // A replay has a `done` for every cell, and drawing after each would take quadratic time.
  if (attached || !foldTimer) fold();
}
