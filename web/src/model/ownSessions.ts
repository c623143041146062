// The sessions that a notebook starts for itself, unlike one that it only follows, such as an agent's.
import { randomId } from "../api/protocol";
import { ownSession } from "./notebook";

const laterPrefix = (notebookId: string): string => `${ownSession(notebookId).slice(0, 56)}--`;

/** For a notebook that leaves its first session behind. */
export const laterSession = (notebookId: string): string => laterPrefix(notebookId) + randomId(3);

export const isOwnSession = (notebookId: string, session: string): boolean =>
  session === ownSession(notebookId) || session.startsWith(laterPrefix(notebookId));
