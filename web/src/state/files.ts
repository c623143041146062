// Changes to the page's files: uploading, making, moving and deleting.
import { batch, type Signal, signal } from "@preact/signals";
import { call, refusalFrom, send } from "../api/http";
import { type NotebookSummary, notebookMoved, notebooksWithin } from "../api/notebooks";
import { randomId, unreachable } from "../api/protocol";
import { proofHeaders, signedOut } from "../api/signIn";
import { writeNotebook } from "../model/ipynb";
import { newNotebook } from "../model/notebook";
import { afterMove, folderOf, join } from "../model/paths";
import { documentsMoved, openFile } from "./documents";
import { ensureFolder, type FolderListing, filePath, unlessMissing, workspace } from "./folder";
import { home, pathLink } from "./home";
import { attempt, confirm } from "./notices";
import { keepsNotebooks } from "./page";
import { confirmRemoval } from "./removal";
import { betweenSaves } from "./saver";
import { revision } from "./session";
import { beforeSignedOut, checkSignIn } from "./signIn";
import { choose, currentFolder, reveal, treeMoved } from "./tree";

export interface Upload {
  name: string;
  fraction: Signal<number>;
  abort: AbortController;
}

export const uploads = signal<readonly Upload[]>([]);

beforeSignedOut(() => ({ uploads: uploads.peek().map(({ name }) => name) }));

// Only XMLHttpRequest reports an upload's progress.
function put(url: string, file: File, { fraction, abort }: Upload): Promise<void> {
  return new Promise((resolve, reject) => {
    if (abort.signal.aborted || signedOut.peek()) return resolve();
    const request = new XMLHttpRequest();
    request.open("PUT", url);
    for (const [name, value] of Object.entries(proofHeaders())) request.setRequestHeader(name, value);
    request.upload.onprogress = ({ loaded, total }) => {
      fraction.value = loaded / (total || 1);
    };
    request.onload = () =>
      request.status < 400 ? resolve() : reject(refusalFrom(request.status, request.responseText));
    request.onerror = () => reject(unreachable());
    request.onabort = () => resolve();
    abort.signal.onabort = () => request.abort();
    request.send(file);
  });
}

const exists = async (path: string): Promise<boolean> =>
  (await unlessMissing(call("GET", `${filePath(path)}?stat=true`))) !== undefined;

async function mayReplace(folder: string, files: readonly File[]): Promise<boolean> {
  const { entries = [], truncated } =
    (await unlessMissing(call<FolderListing>("GET", filePath(folder)))) ?? {};
  const listed = new Set(entries.map((entry) => entry.name));
  const clashes: string[] = [];
  for (const { name } of files)
    if (listed.has(name) || (truncated && (await exists(join(folder, name))))) clashes.push(`“${name}”`);
  return (
    !clashes.length || confirm("Replace files?", `This folder already has ${clashes.join(", ")}.`, "Replace")
  );
}

export async function upload(files: readonly File[], folder = currentFolder.peek()): Promise<void> {
  if (!files.length) return;
  await ensureFolder();
  if (!(await mayReplace(folder, files))) return;
  reveal(folder);
  const jobs = files.map((file) => ({
    file,
    name: file.name,
    fraction: signal(0),
    abort: new AbortController(),
  }));
  uploads.value = [...uploads.value, ...jobs];
  for (const job of jobs) {
    const sent = put(filePath(join(folder, job.name)), job.file, job);
    // If signing out cut it off, it must still be listed when the page finds that out.
    await sent.catch(checkSignIn);
    await attempt(`upload “${job.name}”`, () => sent);
    uploads.value = uploads.value.filter((other) => other !== job);
    revision.value += 1;
  }
}

/** Whether a file of this name opens as a notebook. */
export const opensAsNotebook = (path: string): boolean =>
  /\.ipynb$/i.test(path) && home.value !== undefined && keepsNotebooks();

async function notebooksAt(path: string): Promise<NotebookSummary[]> {
  const name = workspace.peek();
  return name && keepsNotebooks() ? notebooksWithin(name, path) : [];
}

export async function deleteFile(path: string, withContents: boolean): Promise<void> {
  await confirmRemoval({
    title: withContents ? "Delete this folder?" : "Delete this file?",
    what: `“${path}”${withContents ? " and everything in it" : ""}`,
    notebooks: await notebooksAt(path),
    remove: () => call("DELETE", filePath(path)),
  });
  revision.value += 1;
}

/** The routes refuse a taken path too, but for a worker of release 0.1, and in the words of HTTP. */
async function checkFree(path: string): Promise<void> {
  await ensureFolder();
  if (await exists(path)) throw new Error(`“${path}” already exists.`);
}

export async function makeFile(path: string): Promise<void> {
  await checkFree(path);
  const body = /\.ipynb$/i.test(path) ? writeNotebook(newNotebook(randomId())) : "";
  await send(filePath(path), { method: "PUT", body, headers: { "If-None-Match": "*" } });
  if (opensAsNotebook(path)) return location.assign(pathLink(workspace.peek() ?? "", path));
  reveal(folderOf(path));
  revision.value += 1;
  openFile(path);
}

export async function makeFolder(path: string): Promise<void> {
  await checkFree(path);
  await call("POST", filePath(path), { folder: true });
  choose(path);
  revision.value += 1;
}

export async function move(from: string, to: string): Promise<void> {
  await checkFree(to);
  // A save in the middle would write the open notebook at its old path again.
  await betweenSaves(async () => {
    // Beforehand, since the list leaves out those whose file is found missing.
    const notebooks = await notebooksAt(from);
    await call("POST", filePath(from), { move_to: to, replace: false });
    batch(() => {
      documentsMoved(from, to);
      treeMoved(from, to);
      revision.value += 1;
    });
    for (const { id, path = "" } of notebooks)
      await attempt("keep the link to a moved notebook", () => notebookMoved(id, afterMove(path, from, to)));
  });
}
