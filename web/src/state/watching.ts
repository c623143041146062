// A page that shows a session. Its cells are rebuilt from the log, so only text that never ran needs keeping.
import { call, sessionPath } from "../api/http";
import { randomId, type SessionSummary } from "../api/protocol";
import { signedOut } from "../api/signIn";
import { type Cell, newCell, newNotebook } from "../model/notebook";
import { Drafts } from "./drafts";
import { editable, notebook } from "./page";
import { lookForSession, onEvent, sessionState } from "./session";
import { beforeSignedOut, type Unfinished } from "./signIn";

/** The same in every tab, so that all of them know which runs came from a page like this one. */
const NOTEBOOK_ID = "session-page";
const POLL_MS = 2000;

const neverRan = ({ source, run }: Cell): boolean =>
  source !== "" && (source !== run?.code || run.phase === "unsent");

/** Nothing can be attached to while there is no session, so the page asks until there is one. */
async function awaitSession(session: string): Promise<void> {
  if (["none", "closed"].includes(sessionState.peek())) {
    const found = await call<SessionSummary>("GET", sessionPath(session)).catch(() => undefined);
    if (found && found.state !== "closed") await lookForSession();
  }
  if (!signedOut.peek()) setTimeout(awaitSession, POLL_MS, session);
}

/** In a draft, a cell of the log is there with no text, only to give the notes below it their place. */
function forDraft(cell: Cell): Cell[] {
  const logged = cell.run && cell.run.phase !== "unsent" ? [{ ...cell, source: "" }] : [];
  return neverRan(cell) ? [...logged, { ...cell, id: `typed-${cell.id}` }] : logged;
}

function restoreNotes(draft: readonly Cell[]): Cell[] {
  const below = new Map<string | undefined, Set<string>>();
  const notes: Cell[] = [];
  let logged: string | undefined;
  for (const cell of draft) {
    if (!cell.source) logged = cell.id;
    else {
      const id = randomId();
      notes.push({ ...cell, id });
      below.set(logged, (below.get(logged) ?? new Set()).add(id));
    }
  }
  // The replay adds the log's cells one by one at the end, and each calls its notes down to it.
  onEvent((event) => {
    if (event.type !== "queued") return;
    const { cells } = notebook.peek();
    const arrived = cells.findLast(({ run }) => run?.execution === event.execution);
    const ids = arrived && below.get(arrived.id);
    if (!ids) return;
    below.delete(arrived.id);
    const moved = cells.filter(({ id }) => ids.has(id));
    const placed = cells.flatMap((cell) =>
      cell === arrived ? [cell, ...moved] : ids.has(cell.id) ? [] : cell,
    );
    notebook.value = { ...notebook.peek(), cells: placed };
  });
  const last = draft.at(-1);
  return last?.source && last.type === "code" ? notes : [...notes, newCell()];
}

export function openSession(session: string, user: string): void {
  const blank = { ...newNotebook(NOTEBOOK_ID, session), name: session, cells: [] };
  notebook.value = blank;
  void awaitSession(session);
  if (!editable.peek()) return;
  const drafts = new Drafts(user, `session/${session}`);
  notebook.value = { ...blank, cells: restoreNotes(drafts.restore([], undefined)) };
  const keepDraft = (): Unfinished => {
    const { cells } = notebook.peek();
    if (!cells.some(neverRan)) {
      drafts.discard();
      return {};
    }
    return drafts.keep({ base: [], mine: cells.flatMap(forDraft) })
      ? { drafted: true }
      : { atRisk: notebook.peek() };
  };
  addEventListener("pagehide", keepDraft);
  beforeSignedOut(() => {
    removeEventListener("pagehide", keepDraft);
    return keepDraft();
  });
}
