// The tree of files: which folders are open, and what was last seen in them.
import { computed, effect, signal } from "@preact/signals";
import { refusedWith } from "../api/protocol";
import { connection } from "../api/socket";
import { afterMove, folderOf, isWithin } from "../model/paths";
import { documents } from "./documents";
import { type FileEntry, isAtHand, isFolder, listFolder, workspace } from "./folder";
import { home } from "./home";
import { describeError } from "./notices";
import { viewer } from "./page";
import { busy, hasSession, jobs, revision } from "./session";

const POLL_MS = 1500;
const UPLOAD_IN_PROGRESS = ".kernelgate-upload-";

export interface Listing {
  entries?: readonly FileEntry[];
  problem?: string;
}

export const opened = signal<ReadonlySet<string>>(new Set());
export const listings = signal<ReadonlyMap<string, Listing>>(new Map());
const chosen = signal<string | undefined>(undefined);
/** Where uploads and new files go. */
export const currentFolder = computed(() => chosen.value ?? home.value?.folder ?? "");

/** Opens a folder and those above it. */
export function reveal(folder: string): void {
  const next = new Set(opened.peek());
  for (let at = folder; at; at = folderOf(at)) next.add(at);
  if (next.size > opened.peek().size) opened.value = next;
}

export function choose(folder: string): void {
  chosen.value = folder;
  reveal(folder);
}

export function collapse(folder: string): void {
  opened.value = new Set([...opened.peek()].filter((path) => !isWithin(path, folder)));
  if (isWithin(currentFolder.peek(), folder)) chosen.value = folderOf(folder);
}

export function treeMoved(from: string, to: string): void {
  opened.value = new Set([...opened.peek()].map((path) => afterMove(path, from, to)));
  if (chosen.peek()) chosen.value = afterMove(currentFolder.peek(), from, to);
  reveal(folderOf(to));
}

const order = new Intl.Collator(undefined, { numeric: true });

async function list(folder: string): Promise<Listing | undefined> {
  try {
    const found = await listFolder(folder);
    // A workspace is made by its first file.
    if (!found?.entries) return folder ? undefined : { entries: [] };
    const entries = found.entries.filter(({ name }) => !name.startsWith(UPLOAD_IN_PROGRESS));
    return {
      entries: entries.sort(
        (a, b) => Number(isFolder(b)) - Number(isFolder(a)) || order.compare(a.name, b.name),
      ),
      problem: found.truncated
        ? "This folder holds more than can be listed, so some are not shown."
        : undefined,
    };
  } catch (error) {
    if (viewer.peek()?.session && refusedWith(error, "forbidden"))
      return { problem: "This link shares the session, but not the files of its workspace." };
    const before = listings.peek().get(folder);
    // The session was paused just now, so what was listed still holds.
    if (!workspace.peek() && refusedWith(error, "conflict")) return before ?? {};
    return { entries: before?.entries, problem: describeError(error) };
  }
}

/** Others write to a workspace at any time. Asking a quiet session over and over would keep it from pausing. */
const mayChange = computed(
  () =>
    workspace.value !== undefined ||
    busy.value ||
    jobs.value.some((job) => job.status === "running") ||
    documents.value.some(({ kind }) => kind === "terminal"),
);

/** Calls `look` now and whenever the files may have changed, until the result is called. */
export function watchFiles(
  look: (isWanted: () => boolean) => Promise<void>,
  alsoOn?: () => unknown,
): () => void {
  return effect(() => {
    void [revision.value, workspace.value, alsoOn?.()];
    const polls = mayChange.value;
    if (!isAtHand.value || connection.value === "offline") return;
    let wanted = true;
    let looking = false;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const run = async (): Promise<void> => {
      if (document.hidden || looking) return;
      clearTimeout(timer);
      looking = true;
      const began = performance.now();
      await look(() => wanted);
      looking = false;
      // A slow listing is asked for less often.
      if (wanted && polls) timer = setTimeout(run, POLL_MS + 3 * (performance.now() - began));
    };
    timer = setTimeout(run);
    addEventListener("focus", run);
    document.addEventListener("visibilitychange", run);
    return () => {
      wanted = false;
      clearTimeout(timer);
      removeEventListener("focus", run);
      document.removeEventListener("visibilitychange", run);
    };
  });
}

async function refresh(isWanted: () => boolean): Promise<void> {
  const found = await Promise.all(
    ["", ...opened.peek()].map(async (folder) => [folder, await list(folder)] as const),
  );
  if (!isWanted()) return;
  const next = new Map<string, Listing>();
  for (const [folder, listing] of found) {
    if (listing) next.set(folder, listing);
    else collapse(folder);
  }
  if (JSON.stringify([...next]) !== JSON.stringify([...listings.peek()])) listings.value = next;
}

/** Keeps `listings` current until the result is called. */
export function watchTree(): () => void {
  reveal(currentFolder.peek());
  return watchFiles(refresh, () => opened.value);
}

// A session's own files end with it.
effect(() => {
  if (!workspace.value && !hasSession.value) listings.value = new Map();
});
