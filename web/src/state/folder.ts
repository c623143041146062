// The folder whose files the page shows: a workspace, or else its session's own.
import { computed } from "@preact/signals";
import { call, send, sessionPath } from "../api/http";
import { refusedWith } from "../api/protocol";
import { fileQuery } from "../api/signIn";
import { join, normalise } from "../model/paths";
import { home } from "./home";
import { editable, sessionName, viewer } from "./page";
import { ensureSession, sessionOptions, sessionState } from "./session";

export interface FileEntry {
  name: string;
  path: string;
  type: string;
  size: number;
  modified_at: number;
  leads_to?: FileEntry;
}

export interface FolderListing {
  entries?: FileEntry[];
  /** The folder has more than these. */
  truncated?: boolean;
}

/** A workspace's files need no session, but a token for one session can reach them only through that. */
export const workspace = computed(
  () => home.value?.workspace ?? (viewer.value?.session ? undefined : sessionOptions.value.workspace),
);
/** Whether they can be read without starting or waking a session. */
export const isAtHand = computed(() => workspace.value !== undefined || sessionState.value === "ready");

export function filePath(path: string): string {
  const name = workspace.peek();
  const owner = name ? `v1/workspaces/${encodeURIComponent(name)}` : sessionPath(sessionName.peek());
  // To the routes, a first part of "~" is the top itself.
  const plain = /^~(\/|$)/.test(path) ? `~/${path}` : path;
  return `${owner}/files/${plain.split("/").map(encodeURIComponent).join("/")}`;
}

/** For an image or a link. */
export const fileUrl = (path: string): string => filePath(path) + fileQuery();
/** For an address in a cell, which starts from the notebook's folder. */
export const linkedFileUrl = (address: string): string =>
  fileUrl(normalise(address.startsWith("/") ? address : join(home.peek()?.folder ?? "", address)) ?? "");

export const isFolder = (entry: FileEntry): boolean => (entry.leads_to ?? entry).type === "folder";

/** Call before a change. */
export async function ensureFolder(): Promise<void> {
  if (!workspace.peek() && editable.peek()) await ensureSession();
}

export async function unlessMissing<Value>(asked: Promise<Value>): Promise<Value | undefined> {
  try {
    return await asked;
  } catch (error) {
    if (refusedWith(error, "not_found")) return undefined;
    throw error;
  }
}

/** These two leave a paused session paused. */
export const listFolder = (path: string): Promise<FolderListing | undefined> =>
  unlessMissing(call("GET", `${filePath(path)}?wake=false`));
export const describeFile = (path: string): Promise<FileEntry | undefined> =>
  unlessMissing(call("GET", `${filePath(path)}?stat=true&wake=false`));

/** Stops the download once it has `maxBytes`. */
export async function readStart(
  path: string,
  maxBytes: number,
): Promise<{ bytes: Uint8Array; isCut: boolean }> {
  const response = await send(filePath(path));
  // Only a file comes with this header.
  if (!response.headers.has("Content-Disposition")) throw new Error(`“${path}” is not a file.`);
  const reader = (response.body as ReadableStream<Uint8Array<ArrayBuffer>>).getReader();
  const pieces = [];
  let size = 0;
  while (size <= maxBytes) {
    const { value } = await reader.read();
    if (!value) break;
    pieces.push(value);
    size += value.length;
  }
  await reader.cancel();
  return {
    bytes: new Uint8Array(await new Blob(pieces).slice(0, maxBytes).arrayBuffer()),
    isCut: size > maxBytes,
  };
}
