// What the page shows: one notebook or one session, chosen by its address when it loads.
import { computed, signal } from "@preact/signals";
import { type Identity, randomId, type Scope } from "../api/protocol";
import { type Cell, type Notebook, newNotebook, withCell } from "../model/notebook";
import { readPromptLink } from "../model/promptLink";

/** Of the address that the page was loaded from. */
export const query = new URLSearchParams(location.search);

export const viewer = signal<Identity | undefined>(undefined);
export const can = (scope: Scope): boolean => viewer.value?.scopes.includes(scope) ?? false;
/** Saved notebooks belong to a user, so a token for a single session has none. */
export const keepsNotebooks = (): boolean => can("execute") && !viewer.value?.session;

let clockOffsetMs = 0;
/** Deadlines are in the server's time, and a phone's clock may be off. */
export const serverNow = (): number => Date.now() + clockOffsetMs;

export function setIdentity(next: Identity | undefined): void {
  if (next) clockOffsetMs = next.time - Date.now();
  viewer.value = next;
}

export type Place =
  { kind: "notebook"; id: string; fresh: boolean } | { kind: "session"; session: string } | { kind: "inbox" };

export const promptLink = readPromptLink(query);

export function placeFor(user: Identity): Place {
  const session = query.get("session") ?? user.session;
  const id = query.get("notebook");
  if (query.has("inbox")) return { kind: "inbox" };
  if (session) return { kind: "session", session };
  // The gateway knows the id of a path.
  if (id || query.get("path")) return { kind: "notebook", id: id ?? "", fresh: false };
  return user.scopes.includes("execute")
    ? { kind: "notebook", id: randomId(), fresh: true }
    : { kind: "inbox" };
}

export const place = signal<Place | undefined>(undefined);
export const notebook = signal<Notebook>(newNotebook(randomId()));
export const sessionName = computed(() => notebook.value.cursor.session);
export const notebookName = computed(() => notebook.value.name);

export const editable = computed(() => can("execute"));

export const notebookLink = (id: string): string => `./?notebook=${encodeURIComponent(id)}`;
export const sessionLink = (session: string): string => `./?session=${encodeURIComponent(session)}`;

export function changeCell(id: string, change: (cell: Cell) => Cell): void {
  notebook.value = withCell(notebook.value, id, change);
}

export const findCell = (id: string): Cell | undefined =>
  notebook.peek().cells.find((cell) => cell.id === id);
