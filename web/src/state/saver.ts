// Keeps the server's copy of the notebook current. A save names the version that it builds on; if another tab
// got there first, the two are merged and the save is tried again.
import { signal } from "@preact/signals";
import { fetchNotebook, renameNotebook, type StoredNotebook, storeNotebook } from "../api/notebooks";
import { randomId, refusedWith } from "../api/protocol";
import { listen } from "../api/socket";
import { readNotebook, writeNotebook } from "../model/ipynb";
import { mergeCells } from "../model/merge";
import { type Notebook, newNotebook } from "../model/notebook";
import { plural } from "../model/words";
import { Drafts } from "./drafts";
import { describeError, notify } from "./notices";
import { editable, notebook } from "./page";
import { lookForSession } from "./session";
import { beforeSignedOut, type Unfinished, unfinished } from "./signIn";

const DELAY_MS = 600;
const RETRY_MS = 3000;
/** A large notebook is saved less often: one more millisecond's wait for this many characters. */
const CHARACTERS_PER_MS = 1000;

export const saveState = signal<"new" | "saved" | "saving" | "waiting" | "failed">("new");
export const saveProblem = signal("");
/** Rises with each change to the server's list of notebooks. */
export const savedRevision = signal(0);

let base: Notebook;
let version = 0;
let sent: { save: string; notebook: Notebook; text: string } | undefined;
let lastSize = 0;
let timer: ReturnType<typeof setTimeout> | undefined;
let work = Promise.resolve();
let drafts: Drafts | undefined;
let otherTabs: BroadcastChannel | undefined;

const isDirty = (): boolean => sent !== undefined || notebook.peek().cells !== base.cells;

function inTurn(job: () => Promise<void>): Promise<void> {
  const turn = work.then(job);
  work = turn.catch(() => {});
  return turn;
}

function keepDraft(): boolean {
  if (!drafts || !isDirty()) return true;
  const unanswered = sent && { save: sent.save, cells: sent.notebook.cells };
  return drafts.keep({ base: base.cells, mine: notebook.peek().cells, sent: unanswered });
}

function takeIn(stored: StoredNotebook): void {
  const theirs = readNotebook(stored.text, base.id, stored.name, "stored");
  if (sent && sent.save === theirs.save) base = sent.notebook;
  const mine = notebook.peek();
  const { cells, clashes } = mergeCells(base.cells, mine.cells, theirs.cells);
  const hadChanges = mine.cells !== base.cells;
  const merged = { ...mine, name: theirs.name, cells };
  // With nothing of our own to add, saving the merge would only set the other tab merging in turn.
  base = hadChanges ? theirs : merged;
  version = stored.version;
  sent = undefined;
  notebook.value = merged;
  if (clashes) {
    const text = `Another tab changed ${plural(clashes, "cell")} that you changed too. Both versions are kept, yours first.`;
    notify(text, "warning");
  }
}

async function pull(): Promise<void> {
  const stored = await fetchNotebook(base.id, version);
  if (typeof stored === "object") takeIn(stored);
  if (stored !== "missing" || version === 0) return;
  version = 0;
  saveState.value = "new";
  notify("This notebook was deleted elsewhere. Changing it here saves it again.", "warning");
}

async function push(): Promise<void> {
  // A save that went unanswered is sent again as it was, so that at most one is ever in doubt.
  if (!sent) {
    const save = randomId();
    sent = { save, notebook: notebook.peek(), text: writeNotebook(notebook.peek(), "stored", save) };
  }
  lastSize = sent.text.length;
  const { id, name, cursor } = sent.notebook;
  try {
    version = await storeNotebook(id, { text: sent.text, name, version }, cursor.session);
  } catch (error) {
    if (!refusedWith(error, "conflict")) throw error;
    await pull();
    sent = undefined;
    return;
  }
  base = sent.notebook;
  sent = undefined;
  savedRevision.value += 1;
  otherTabs?.postMessage(null);
}

function schedule(delayMs = DELAY_MS + lastSize / CHARACTERS_PER_MS): void {
  timer ??= setTimeout(saveNow, delayMs);
}

async function save(): Promise<void> {
  if (!drafts || !isDirty()) return;
  try {
    await push();
    drafts?.discard();
    saveState.value = isDirty() ? "saving" : "saved";
    if (isDirty()) {
      if (document.hidden) keepDraft();
      schedule();
    }
  } catch (error) {
    const passing = refusedWith(error, "unavailable", "rate_limited", "unauthorized");
    if (passing) schedule(RETRY_MS);
    else sent = undefined;
    saveProblem.value = describeError(error);
    saveState.value = passing ? "waiting" : "failed";
    keepDraft();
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

export function rename(name: string): Promise<void> {
  return inTurn(async () => {
    notebook.value = { ...notebook.value, name, cells: [...notebook.value.cells] };
    if (version) await renameNotebook(base.id, name);
    await save();
    savedRevision.value += 1;
  });
}

/** Before the open notebook is deleted, so that leaving the page does not bring it back. */
export async function stopSaving(): Promise<void> {
  drafts?.discard();
  drafts = undefined;
  await work;
}

/** Leaves what is unsaved as a draft, for the next page on which this user opens the notebook. */
function setAside(): Unfinished {
  const drafted = drafts !== undefined && isDirty();
  const kept = keepDraft();
  drafts = undefined;
  if (!drafted) return {};
  const saved = new Set(base.cells.map((cell) => cell.attachments));
  const hasNewImages = notebook
    .peek()
    .cells.some(({ attachments }) => attachments && !saved.has(attachments));
  return kept && !hasNewImages ? { drafted } : { atRisk: notebook.peek() };
}

function watchForChanges(): void {
  beforeSignedOut(setAside);
  notebook.subscribe(() => {
    if (!isDirty()) return;
    if (saveState.peek() === "new" || saveState.peek() === "saved") saveState.value = "saving";
    schedule();
  });
  listen({ opened: () => void (saveState.peek() === "waiting" && saveNow()) });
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

/** Loads the notebook, with any text that an earlier page could not save. */
export async function openNotebook(id: string, fresh: boolean, user: string): Promise<void> {
  const stored = fresh ? "missing" : await fetchNotebook(id);
  const found = typeof stored === "object" ? readNotebook(stored.text, id, stored.name, "stored") : undefined;
  base = found ?? newNotebook(id);
  if (typeof stored === "object") {
    version = stored.version;
    saveState.value = "saved";
  }
  notebook.value = base;
  otherTabs = new BroadcastChannel(`kernelgate/${user}/${id}`);
  otherTabs.onmessage = refresh;
  addEventListener("focus", refresh);
  if (!editable.peek()) return;
  drafts = new Drafts(user, `notebook/${id}`);
  notebook.value = { ...base, cells: drafts.restore(base.cells, found?.save) };
  watchForChanges();
}
