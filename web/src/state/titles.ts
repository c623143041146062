// What people call a session. A notebook's own goes by the notebook's name, and opens as the notebook.
import { signal } from "@preact/signals";
import { listNotebooks, type NotebookSummary } from "../api/notebooks";
import { isOwnSession } from "../model/ownSessions";
import { notebook, notebookLink, notebookName, place, sessionLink, viewer } from "./page";

const notebooks = signal<readonly NotebookSummary[]>([]);

/** A token for one session may not list notebooks. */
export async function loadTitles(): Promise<void> {
  if (!viewer.peek()?.session) notebooks.value = await listNotebooks();
}

function owner(session: string): { id: string; name: string } | undefined {
  const { id } = notebook.peek();
  if (place.value?.kind === "notebook" && isOwnSession(id, session)) return { id, name: notebookName.value };
  return notebooks.value.find((summary) => isOwnSession(summary.id, session));
}

export const sessionTitle = (session: string): string => owner(session)?.name ?? session;

export function sessionHref(session: string): string {
  const id = owner(session)?.id;
  return id ? notebookLink(id) : sessionLink(session);
}
