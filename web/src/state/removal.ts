// Deleting notebooks, and with them the sessions that are theirs.
import { call, listAll, sessionPath } from "../api/http";
import { deleteNotebook, type NotebookSummary } from "../api/notebooks";
import type { SessionSummary } from "../api/protocol";
import { isOwnSession } from "../model/ownSessions";
import { unlessMissing } from "./folder";
import { confirm } from "./notices";
import { notebook } from "./page";
import { savedRevision, stopSaving } from "./saver";

interface Removal {
  title: string;
  /** Begins the question's sentence. */
  what: string;
  /** Those that go with it. */
  notebooks: readonly NotebookSummary[];
  remove(): Promise<unknown>;
}

/** A session that a notebook only follows, such as an agent's, is not its to close. */
async function sessionsOf(notebooks: readonly NotebookSummary[]): Promise<SessionSummary[]> {
  if (!notebooks.length) return [];
  return (await listAll<SessionSummary>("v1/sessions", "sessions")).filter(
    ({ session, state }) => state !== "closed" && notebooks.some(({ id }) => isOwnSession(id, session)),
  );
}

function describeClosing(sessions: readonly SessionSummary[], notebooks: number): string {
  if (!sessions.length) return "";
  if (notebooks > 1) return " Its notebooks' sessions will be closed, which deletes what they hold.";
  const withFiles = sessions.some(({ options }) => !options?.workspace);
  return ` Its session will be closed, which deletes its variables${withFiles ? " and that session's files" : ""}.`;
}

export async function confirmRemoval({ title, what, notebooks, remove }: Removal): Promise<void> {
  const sessions = await sessionsOf(notebooks);
  const text = `${what} will be deleted for good.${describeClosing(sessions, notebooks.length)}`;
  if (!(await confirm(title, text, "Delete"))) return;
  await remove();
  const hasOpenOne = notebooks.some(({ id }) => id === notebook.peek().id);
  if (hasOpenOne) await stopSaving();
  // A save that was under way may have made one again, and a deleted file leaves its record.
  for (const { id } of notebooks) await unlessMissing(deleteNotebook(id));
  savedRevision.value += 1;
  for (const { session } of sessions) await unlessMissing(call("DELETE", sessionPath(session)));
  if (hasOpenOne) location.assign("./");
}
