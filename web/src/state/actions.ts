// What can be done to a whole notebook or session.
import { storeNotebook } from "../api/notebooks";
import { randomId, type Skipped } from "../api/protocol";
import { request } from "../api/socket";
import { NotANotebook, readFile, writeNotebook } from "../model/ipynb";
import { isActive, type Notebook, ownSession } from "../model/notebook";
import { describeSkipped, formatBytes, formatSeconds } from "../model/words";
import { run } from "./editing";
import { confirm, notify } from "./notices";
import { keepsNotebooks, notebook, notebookLink, place, sessionLink, sessionName } from "./page";
import { restart } from "./runner";
import { savedRevision, saveNow } from "./saver";
import { ensureSession, sessionState } from "./session";
import { endSignIn } from "./signIn";

/** The gateway's limit on a notebook; a file is larger than its stored form by its indentation. */
const MAX_IMPORT_BYTES = 100_000_000;

type Saved = { skipped?: Skipped[] };

export function download(name: string, content: string, type: string): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function exportNotebook(): void {
  download(`${notebook.value.name}.ipynb`, writeNotebook(notebook.value, "file"), "application/x-ipynb+json");
}

export function exportScript(): void {
  const parts = notebook.value.cells.map(({ type, source }) =>
    type === "code" ? `# %%\n${source}\n` : `# %% [${type}]\n${source.replace(/^/gm, "# ")}\n`,
  );
  download(`${notebook.value.name}.py`, parts.join("\n"), "text/x-python");
}

async function storeNew(made: Notebook): Promise<void> {
  const stored = { text: writeNotebook(made, "stored"), name: made.name, version: 0 };
  await storeNotebook(made.id, stored, made.cursor.session);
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
    await open(readFile(await file.arrayBuffer(), randomId(), file.name));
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

export async function confirmRestart(thenRunAll: boolean): Promise<void> {
  const text = "All variables will be lost. The cells, their outputs and the files stay.";
  if (!(await confirm("Restart the session?", text, thenRunAll ? "Restart and run all" : "Restart"))) return;
  await restart();
  if (thenRunAll) run(notebook.value.cells);
  else notify("The session was restarted.");
}

export async function closeSession(session: string): Promise<void> {
  const text = `The variables and files of “${session}” will be deleted. Saved notebooks stay.`;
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
  report("Forked: the copy has its own variables and files.", reply, { label: "Open the fork", href });
}

export async function signOut(): Promise<void> {
  await saveNow();
  await endSignIn();
}
