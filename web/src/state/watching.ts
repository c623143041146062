// A page that shows a session. Its cells are rebuilt from the log, so only text that never ran needs keeping.
import { randomId } from "../api/protocol";
import { type Cell, newCell, newNotebook } from "../model/notebook";
import { Drafts } from "./drafts";
import { editable, notebook } from "./page";
import { beforeSignedOut, type Unfinished } from "./signIn";

/** The same in every tab, so that all of them know which runs came from a page like this one. */
const NOTEBOOK_ID = "session-page";

const neverRan = ({ source, run }: Cell): boolean =>
  source !== "" && (source !== run?.code || run.phase === "unsent");

export function openSession(session: string, user: string): void {
  const blank = { ...newNotebook(NOTEBOOK_ID, session), name: session, cells: [] };
  notebook.value = blank;
  if (!editable.peek()) return;
  const drafts = new Drafts(user, `session/${session}`);
  const typed = drafts.restore([], undefined).map((cell) => ({ ...cell, id: randomId() }));
  notebook.value = { ...blank, cells: typed.length ? typed : [newCell()] };
  const keepDraft = (): Unfinished => {
    const mine = notebook.peek().cells.filter(neverRan);
    if (mine.length) return drafts.keep({ base: [], mine }) ? { drafted: true } : { atRisk: notebook.peek() };
    drafts.discard();
    return {};
  };
  addEventListener("pagehide", keepDraft);
  beforeSignedOut(() => {
    removeEventListener("pagehide", keepDraft);
    return keepDraft();
  });
}
