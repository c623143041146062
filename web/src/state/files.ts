// The session's working folder, and uploads to it.
import { type Signal, signal } from "@preact/signals";
import { call, refusalFrom, sessionPath } from "../api/http";
import { refusedWith, unreachable } from "../api/protocol";
import { fileQuery, proofHeaders, signedOut } from "../api/signIn";
import { attempt, confirm } from "./notices";
import { sessionName } from "./page";
import { ensureSession, revision } from "./session";
import { beforeSignedOut, checkSignIn } from "./signIn";

export interface FileEntry {
  name: string;
  type: string;
  size: number;
}

export interface Upload {
  name: string;
  fraction: Signal<number>;
  abort: AbortController;
}

export const folder = signal<readonly string[]>([]);
export const uploads = signal<readonly Upload[]>([]);

beforeSignedOut(() => ({ uploads: uploads.peek().map(({ name }) => name) }));

const filePath = (path: readonly string[]): string =>
  `${sessionPath(sessionName.peek())}/files/${path.map(encodeURIComponent).join("/")}`;

/** For an image or a link. */
export const fileUrl = (path: readonly string[]): string => filePath(path) + fileQuery();

export async function listFolder(path: readonly string[]): Promise<FileEntry[]> {
  const { entries } = await call<{ entries: FileEntry[] }>("GET", `${filePath(path)}?wake=false`);
  const rank = (entry: FileEntry): number => (isFolder(entry) ? 0 : 1);
  return entries.sort(
    (a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name, undefined, { numeric: true }),
  );
}

export const isFolder = (entry: FileEntry): boolean => entry.type === "folder";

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

async function mayReplace(path: readonly string[], files: readonly File[]): Promise<boolean> {
  const entries = await listFolder(path).catch((error) =>
    refusedWith(error, "not_found") ? [] : Promise.reject(error),
  );
  const existing = new Set(entries.map((entry) => entry.name));
  const clashes = files.filter((file) => existing.has(file.name)).map((file) => `“${file.name}”`);
  return (
    !clashes.length || confirm("Replace files?", `This folder already has ${clashes.join(", ")}.`, "Replace")
  );
}

export async function upload(files: readonly File[]): Promise<void> {
  if (!files.length) return;
  const path = folder.peek();
  await ensureSession();
  if (!(await mayReplace(path, files))) return;
  const jobs = files.map((file) => ({
    file,
    name: file.name,
    fraction: signal(0),
    abort: new AbortController(),
  }));
  uploads.value = [...uploads.value, ...jobs];
  for (const job of jobs) {
    const sent = put(filePath([...path, job.name]), job.file, job);
    // If signing out cut it off, it must still be listed when the page finds that out.
    await sent.catch(checkSignIn);
    await attempt(`upload “${job.name}”`, () => sent);
    uploads.value = uploads.value.filter((other) => other !== job);
    revision.value += 1;
  }
}

export async function deleteFile(path: readonly string[], withContents: boolean): Promise<void> {
  const text = `“${path.join("/")}”${withContents ? " and everything in it" : ""} will be deleted for good.`;
  if (!(await confirm(withContents ? "Delete this folder?" : "Delete this file?", text, "Delete"))) return;
  await call("DELETE", filePath(path));
  revision.value += 1;
}
