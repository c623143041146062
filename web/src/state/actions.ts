// What can be done to a whole notebook or session.
import { call, sessionPath } from "../api/http";
import { storeNotebook } from "../api/notebooks";
import { randomId, type SessionSummary, type Skipped } from "../api/protocol";
import { request } from "../api/socket";
import { NotANotebook, readNotebook, writeNotebook } from "../model/ipynb";
import { isActive, type Notebook, ownSession } from "../model/notebook";
import { laterSession } from "../model/ownSessions";
import { writeState } from "../model/savedState";
import { writeScript } from "../model/script";
import { describeSkipped, formatBytes, formatSeconds, plural } from "../model/words";
import { run } from "./editing";
import { folderQuery, home, sessionHome } from "./home";
import { confirm, notify } from "./notices";
import { keepsNotebooks, notebook, notebookLink, place, sessionLink, sessionName, viewer } from "./page";
import { restart } from "./runner";
import { savedRevision, saveNow, saveState } from "./saver";
import { ensureSession, sessionState } from "./session";
import { endSignIn } from "./signIn";
import { sessionTitle } from "./titles";

/** The gateway's limit on a notebook. */
const MAX_IMPORT_BYTES = 64_000_000;

type Saved = { skipped?: Skipped[] };

export function download(name: string, content: string, type: string): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function exportNotebook(): void {
  download(`${notebook.value.name}.ipynb`, writeNotebook(notebook.value), "application/x-ipynb+json");
}

export function exportScript(): void {
  const { text, commented } = writeScript(notebook.value.cells);
  download(`${notebook.value.name}.py`, text, "text/x-python");
  if (commented)
    notify(
      `Plain Python has no magics or shell commands, so the script has ${plural(commented, "comment")} in their place.`,
      "warning",
    );
}

/** Beside the open notebook, and so beside its data. */
async function storeNew(made: Notebook): Promise<void> {
  const content = { text: writeNotebook(made), state: writeState(made, randomId()) };
  const where = folderQuery(home.value ?? sessionHome.value);
  await storeNotebook(made.id, {
    ...content,
    ...where,
    name: made.name,
    session: made.cursor.session,
    version: 0,
  });
  savedRevision.value += 1;
}

async function open(made: Notebook): Promise<void> {
  await Promise.all([storeNew(made), saveNow()]);
  location.assign(notebookLink(made.id));
}

export async function importNotebook(file: File): Promise<void> {
  if (file.size > MAX_IMPORT_BYTES) {
    throw new Error(
      `“${file.name}” has ${formatBytes(file.size)}; the limit is ${formatBytes(MAX_IMPORT_BYTES)}.`,
    );
  }
  try {
    const name = file.name.replace(/\.ipynb$/i, "").slice(0, 200) || "Untitled";
    const bytes = new Uint8Array(await file.arrayBuffer());
    // Jupyter cannot open a file that starts with a byte order mark.
    const hasMark = bytes.subarray(0, 3).join() === "239,187,191";
    await open(readNotebook(bytes.subarray(hasMark ? 3 : 0), randomId(), name));
  } catch (error) {
    if (!(error instanceof NotANotebook)) throw error;
    notify(`“${file.name}” cannot be opened as a notebook: ${error.message}.`, "danger");
  }
}

export function chooseFiles(accept: string, multiple: boolean): Promise<File[]> {
  return new Promise((resolve) => {
    const input = Object.assign(document.createElement("input"), { type: "file", accept, multiple });
    input.onchange = () => resolve([...(input.files ?? [])]);
    input.oncancel = () => resolve([]);
    input.click();
  });
}

export async function chooseAndImport(): Promise<void> {
  const [file] = await chooseFiles(".ipynb", false);
  if (file) await importNotebook(file);
}

function copyOfNotebook(suffix: string): Notebook {
  const id = randomId();
  const cells = notebook.value.cells.map((cell) => (isActive(cell) ? { ...cell, run: undefined } : cell));
  const name = notebook.value.name.slice(0, 180) + suffix;
  return { ...notebook.value, id, name, cells, cursor: { session: ownSession(id), seq: 0 } };
}

export const duplicate = (): Promise<void> => open(copyOfNotebook(" (copy)"));

/** The new notebook goes on following the same session. */
export const keepAsNotebook = (): Promise<void> => open({ ...notebook.value, id: randomId() });

/** The old session is left as it is, since it may have the only copy of some files. */
export async function switchToNewSession(): Promise<void> {
  const { id, cells } = notebook.value;
  if (cells.some(isActive)) throw new Error("A cell is still running. Interrupt it, or wait for it to end.");
  const cursor = { session: laterSession(id), seq: 0 };
  notebook.value = { ...notebook.value, cursor, cells: [...cells] };
  await saveNow();
  if (saveState.value !== "failed") location.reload();
}

export async function confirmRestart(thenRunAll: boolean): Promise<void> {
  const text =
    sessionState.value === "lost" && !sessionHome.value
      ? "All variables will be lost. The cells and their outputs stay. The files stay only if the session's worker still has them; otherwise they go back to its last checkpoint, or are gone if it has none."
      : "All variables will be lost. The cells, their outputs and the files stay.";
  if (!(await confirm("Restart the session?", text, thenRunAll ? "Restart and run all" : "Restart"))) return;
  await restart();
  if (thenRunAll) run(notebook.value.cells);
  else notify("The session was restarted.");
}

export async function closeSession(session: string): Promise<void> {
  const { options } = await call<SessionSummary>("GET", sessionPath(session));
  const text = options?.workspace
    ? `The variables of “${sessionTitle(session)}” will be deleted. The files in its workspace stay.`
    : `The variables and files of “${sessionTitle(session)}” will be deleted. Saved notebooks stay.`;
  if (await confirm("Close the session?", text, "Close session")) await request("close", { session });
}

function report(done: string, { skipped }: Saved, link?: { label: string; href: string }): void {
  notify(`${done} ${describeSkipped(skipped)}`.trim(), skipped?.length ? "warning" : "info", link);
}

export async function pause(): Promise<void> {
  report("Paused.", await request<Saved>("pause", { session: sessionName.value }));
}

export async function resume(): Promise<void> {
  const wasLost = sessionState.value === "lost";
  const reply = await request<Saved & { checkpoint_age_s?: number; message?: string }>("resume", {
    session: sessionName.value,
  });
  const age = formatSeconds(Math.round(reply.checkpoint_age_s ?? 0));
  if (!wasLost) report("Resumed.", reply);
  else if (reply.checkpoint_age_s === undefined)
    notify(reply.message ?? "There was no checkpoint.", "warning");
  else
    notify(
      `Resumed from a checkpoint made ${age} ago. Variables from after it are gone. ${describeSkipped(reply.skipped)}`,
      "warning",
    );
}

export async function fork(): Promise<void> {
  const copy = copyOfNotebook(" (fork)");
  const asNotebook = place.value?.kind === "notebook" && keepsNotebooks();
  const into = asNotebook ? copy.cursor.session : undefined;
  const reply = await request<Saved & { session: string }>("fork", { session: await ensureSession(), into });
  if (asNotebook) await storeNew(copy);
  const href = asNotebook ? notebookLink(copy.id) : sessionLink(reply.session);
  const has = sessionHome.value ? "its own variables, and shares the files" : "its own variables and files";
  report(`Forked: the copy has ${has}.`, reply, { label: "Open the fork", href });
}

export async function signOut(): Promise<void> {
  await saveNow();
  await endSignIn(viewer.peek()?.sign_out_url);
}
