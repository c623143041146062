// Keeps the server's copy of the notebook current. A save names the version that it builds on; if another tab
// or program got there first, the two are merged and the save is tried again.
import { batch, signal } from "@preact/signals";
import {
  type Fetched,
  fetchNotebook,
  type NotebookHeading,
  renameNotebook,
  storeNotebook,
} from "../api/notebooks";
import { Refusal, randomId, refusedWith, unreachable } from "../api/protocol";
import { listen } from "../api/socket";
import { NotANotebook, readNotebook, writeNotebook } from "../model/ipynb";
import { mergeCells } from "../model/merge";
import { type Cell, type Notebook, newNotebook } from "../model/notebook";
import { cellState, readState, withState, writeState } from "../model/savedState";
import { plural } from "../model/words";
import { Drafts } from "./drafts";
import { takeProgramsCells } from "./editing";
import { folderQuery, home, homeAt } from "./home";
import { describeError, notify } from "./notices";
import { editable, notebook } from "./page";
import { hasSession, lookForSession, sessionState } from "./session";
import { beforeSignedOut, type Unfinished, unfinished } from "./signIn";
import { takingTurns } from "./turns";

const DELAY_MS = 600;
const RETRY_MS = 3000;
/** How often a page on show looks for changes to its file. */
const WATCH_MS = 2000;
/** A large notebook is saved less often: one more millisecond's wait for this many characters. */
const CHARACTERS_PER_MS = 1000;

export const saveState = signal<"new" | "saved" | "saving" | "waiting" | "failed">("new");
export const saveProblem = signal("");
/** Rises with each change to the server's list of notebooks. */
export const savedRevision = signal(0);

let base: Notebook;
let version = 0;
/** The state that the server has with `version`. */
let knownState = "";
let sent: { save: string; notebook: Notebook; text: string; state: string } | undefined;
/** Whether this page has been in touch with the server ever since `base`. */
let isLive = true;
/** How many looks in a row have not found it. An editor may remove a file just before it writes it. */
let misses = 0;
/** A version of the file that cannot be read, and so must not be replaced. */
let unreadable: { version: number; error: Error } | undefined;
let unsentRuns = new Set<string>();
let lastSize = 0;
let timer: ReturnType<typeof setTimeout> | undefined;
let drafts: Drafts | undefined;
let otherTabs: BroadcastChannel | undefined;

const isDirty = (): boolean => sent !== undefined || notebook.peek().cells !== base.cells;

const inTurn = takingTurns();
export const betweenSaves = inTurn;

function keepDraft(): boolean {
  if (!drafts || !isDirty()) return true;
  const unanswered = sent && { save: sent.save, cells: sent.notebook.cells };
  return drafts.keep({ base: base.cells, mine: notebook.peek().cells, sent: unanswered });
}

function read(id: string, fetched: Fetched, known?: Notebook): Notebook & { save?: string } {
  const { body = { state: "", file: new Uint8Array() }, name, session, path } = fetched;
  const state = readState(body.state);
  const hints =
    known && (body.state === knownState || !state.cells.length) ? known.cells.map(cellState) : state.cells;
  try {
    return {
      ...withState(readNotebook(body.file, id, name, { known: hints, session }), state),
      save: state.save,
    };
  } catch (error) {
    if (!(error instanceof NotANotebook)) throw error;
    throw new NotANotebook(`“${path ?? name}” cannot be read as a notebook: ${error.message}`);
  }
}

function takeHeading({ workspace, path, version: given }: NotebookHeading): void {
  version = given;
  const [before, now] = [home.peek(), workspace && path ? homeAt(workspace, path) : undefined];
  if (before?.path === now?.path && before?.workspace === now?.workspace) return;
  home.value = now;
  savedRevision.value += 1;
}

function takeIn(fetched: Fetched): void {
  const theirs = read(base.id, fetched, base);
  const state = fetched.body?.state ?? "";
  // A page's save always brings a new state.
  const byPage = state !== knownState && state !== "";
  const byProgram = !byPage && !!fetched.path && theirs.origin && theirs.origin.text !== writeNotebook(base);
  if (sent && sent.save === theirs.save) base = sent.notebook;
  const mine = notebook.peek();
  const { cells, clashes, joined } = mergeCells(base.cells, mine.cells, theirs.cells, isLive && byPage);
  const hadChanges = mine.cells !== base.cells;
  const merged = { ...theirs, cursor: mine.cursor, cells };
  // With nothing of our own to add, saving the merge would only set the other tab merging in turn.
  base = hadChanges ? theirs : merged;
  knownState = state;
  sent = undefined;
  batch(() => {
    if (byProgram) takeProgramsCells(cells);
    notebook.value = { ...merged, removed: notebook.peek().removed };
  });
  const other = byProgram ? "Another program" : "Another tab";
  if (clashes)
    notify(
      `${other} changed ${plural(clashes, "cell")} that you changed too. Both versions are kept, yours first.`,
      "warning",
    );
  else if (joined) notify(`${other} changed a cell while you did. It now has both changes.`, "warning");
  else if (byProgram)
    notify(
      `“${fetched.path}” was changed by another program. The page now shows that; Esc, then Z, brings back what it had.`,
    );
}

function noteMissing(refusal: Refusal): void {
  misses += 1;
  if (version === 0 || (home.peek()?.path && misses < 2)) return;
  version = 0;
  unreadable = undefined;
  saveState.value = "new";
  const what = home.peek()?.path ? describeError(refusal) : "This notebook was deleted elsewhere.";
  notify(`${what} Changing it here saves it again.`, "warning");
}

async function pull(): Promise<void> {
  const fetched = await fetchNotebook(base.id, unreadable?.version ?? version);
  if (fetched instanceof Refusal) return noteMissing(fetched);
  misses = 0;
  if (!fetched.body && unreadable) throw unreadable.error;
  const wasStuck = unreadable !== undefined || version === 0;
  try {
    if (fetched.body) takeIn(fetched);
  } catch (error) {
    if (!(error instanceof NotANotebook)) throw error;
    unreadable = { version: fetched.version, error };
    showFailure(error);
    throw error;
  }
  unreadable = undefined;
  takeHeading(fetched);
  if (!wasStuck) return;
  saveState.value = isDirty() ? "saving" : "saved";
  if (isDirty()) schedule();
}

async function push(): Promise<boolean> {
  // A save that went unanswered is sent again as it was, so that at most one is ever in doubt.
  if (!sent) {
    const [save, current] = [randomId(), notebook.peek()];
    const follows = hasSession.peek() || sessionState.peek() === "unknown";
    sent = {
      save,
      notebook: current,
      text: writeNotebook(current),
      state: writeState(current, save, follows),
    };
  }
  const {
    text,
    state,
    notebook: { id, name, cursor },
  } = sent;
  lastSize = text.length;
  try {
    const whereNew = version === 0 ? { name, ...folderQuery(home.peek()) } : {};
    takeHeading(await storeNotebook(id, { text, state, version, session: cursor.session, ...whereNew }));
  } catch (error) {
    if (!refusedWith(error, "conflict")) throw error;
    const before = version;
    await pull();
    sent = undefined;
    // It is not the notebook that is in the way, but something about its workspace.
    if (version === before && !describeError(error).includes("has changed")) throw error;
    return false;
  }
  base = sent.notebook;
  knownState = state;
  sent = undefined;
  isLive = true;
  savedRevision.value += 1;
  otherTabs?.postMessage(null);
  return true;
}

const isPassing = (error: unknown): boolean =>
  refusedWith(error, "unavailable", "rate_limited", "unauthorized");

function showFailure(error: unknown): void {
  const isKept = keepDraft();
  let advice = isPassing(error)
    ? "This browser has no room for all of the changes, so keep this tab open."
    : "";
  if (error instanceof NotANotebook) advice = "It is left as it is. Saving goes on once it has been mended.";
  else if (!advice)
    advice = refusedWith(error, "too_large") ? "Clear some outputs, or download it." : "You can download it.";
  saveProblem.value = `${describeError(error)} ${advice}`;
  saveState.value = isPassing(error) && isKept ? "waiting" : "failed";
}

function schedule(delayMs = DELAY_MS + lastSize / CHARACTERS_PER_MS): void {
  timer ??= setTimeout(saveNow, delayMs);
}

async function save(): Promise<void> {
  if (!drafts || !isDirty()) return;
  try {
    if (await push()) drafts?.discard();
    saveState.value = isDirty() ? "saving" : "saved";
    if (isDirty()) {
      if (document.hidden) keepDraft();
      schedule();
    }
  } catch (error) {
    isLive = false;
    if (isPassing(error)) schedule(RETRY_MS);
    else sent = undefined;
    showFailure(error);
  }
}

export function saveNow(): Promise<void> {
  clearTimeout(timer);
  timer = undefined;
  return inTurn(save);
}

function refresh(): void {
  // Whatever this misses, the next save finds out.
  inTurn(pull).then(lookForSession, () => {});
}

function watchFile(): void {
  const look = home.peek()?.path && !document.hidden ? inTurn(pull) : Promise.resolve();
  const size = Math.max(lastSize, base.origin?.text.length ?? 0);
  void look.catch(() => {}).then(() => setTimeout(watchFile, WATCH_MS + size / CHARACTERS_PER_MS / 4));
}

export function rename(name: string): Promise<void> {
  return inTurn(async () => {
    if (version) await renameNotebook(base.id, name);
    notebook.value = { ...notebook.value, name, ...(version ? {} : { cells: [...notebook.value.cells] }) };
    // Renaming has raised the version, perhaps past a change that this page has yet to see.
    await (version ? pull() : save());
    savedRevision.value += 1;
    otherTabs?.postMessage(null);
  });
}

/** Before the open notebook is deleted, so that leaving the page does not bring it back. */
export async function stopSaving(): Promise<void> {
  drafts?.discard();
  drafts = undefined;
  await inTurn(async () => {});
}

/** Leaves what is unsaved as a draft, for the next page on which this user opens the notebook. */
function setAside(): Unfinished {
  const drafted = drafts !== undefined && isDirty();
  const kept = keepDraft();
  drafts = undefined;
  if (!drafted) return {};
  return kept ? { drafted } : { atRisk: notebook.peek() };
}

const hasUnsavedImage = ({ id, attachments }: Cell): boolean =>
  attachments !== undefined && attachments !== base.cells.find((cell) => cell.id === id)?.attachments;

/** The gateway keeps a run's output only once a save has named the run, and the tab may close at any moment. */
function saveNewRuns(): void {
  const started = notebook
    .peek()
    .cells.flatMap(({ run }) => (run?.phase === "unsent" ? [run.execution] : []));
  if (started.some((execution) => !unsentRuns.has(execution))) queueMicrotask(saveNow);
  unsentRuns = new Set(started);
}

function watchForChanges(): void {
  beforeSignedOut(setAside);
  notebook.subscribe(() => {
    if (!isDirty()) return;
    if (saveState.peek() === "new" || saveState.peek() === "saved") saveState.value = "saving";
    // What the header says must be true of this change too.
    if (saveState.peek() === "waiting" && notebook.peek().cells.some(hasUnsavedImage) && !keepDraft())
      showFailure(unreachable());
    schedule();
    saveNewRuns();
  });
  listen({
    opened: () => void (!isLive && saveNow()),
    dropped() {
      isLive = false;
    },
  });
  addEventListener("pagehide", keepDraft);
  addEventListener("beforeunload", (event) => {
    const failed = drafts !== undefined && saveState.peek() === "failed";
    if (!keepDraft() || failed || unfinished.peek().atRisk) event.preventDefault();
  });
  document.addEventListener("visibilitychange", () => {
    if (!document.hidden) return;
    keepDraft();
    void saveNow();
  });
}

/** Shows the notebook, or a new one, with any text that an earlier page could not save. */
export function startSaving(id: string, fetched: Fetched | undefined, user: string): void {
  const found = fetched && read(id, fetched);
  base = found ?? newNotebook(id);
  if (fetched) {
    takeHeading(fetched);
    knownState = fetched.body?.state ?? "";
    saveState.value = "saved";
  }
  setTimeout(watchFile, WATCH_MS);
  notebook.value = base;
  otherTabs = new BroadcastChannel(`kernelgate/${user}/${id}`);
  otherTabs.onmessage = refresh;
  addEventListener("focus", refresh);
  if (!editable.peek()) return;
  drafts = new Drafts(user, `notebook/${id}`);
  notebook.value = { ...base, cells: drafts.restore(base.cells, found?.save) };
  watchForChanges();
}
