// Turns the page's address into an open notebook: a saved one, a workspace's file, or a new one.
import { fetchNotebook, findNotebookAt } from "../api/notebooks";
import { Refusal } from "../api/protocol";
import { foreignLanguage } from "../model/ipynb";
import { Drafts } from "./drafts";
import { type Home, home } from "./home";
import { notify } from "./notices";
import { notebook, notebookLink, query, viewer } from "./page";
import { saveState, startSaving } from "./saver";

const UNSAVED_KEY = "kernelgate/unsaved";
const MAX_UNSAVED = 20;

/** New notebooks that this browser has begun. They have an address, but the server has not heard of them. */
type Unsaved = { id: string; home?: Home }[];

function changeUnsaved(change: (unsaved: Unsaved) => Unsaved): Unsaved {
  try {
    const unsaved = change(JSON.parse(localStorage.getItem(UNSAVED_KEY) ?? "[]")).slice(-MAX_UNSAVED);
    localStorage.setItem(UNSAVED_KEY, JSON.stringify(unsaved));
    return unsaved;
  } catch {
    return [];
  }
}

function homeForNew(): Home | undefined {
  const workspace = query.get("workspace") ?? viewer.peek()?.notebook_workspace;
  const folder = (query.get("folder") ?? "").split("/").filter(Boolean).join("/");
  return workspace ? { workspace, folder } : undefined;
}

export async function openNotebook(given: string, fresh: boolean, user: string): Promise<void> {
  const id = given || (await findNotebookAt(query.get("workspace") ?? undefined, query.get("path") ?? "")).id;
  const fetched = fresh ? undefined : await fetchNotebook(id);
  if (!fetched) {
    home.value = homeForNew();
    changeUnsaved((unsaved) => [...unsaved, { id, home: home.value }]);
  } else if (fetched instanceof Refusal) {
    const begun = changeUnsaved((unsaved) => unsaved).find((other) => other.id === id);
    if (!begun && !Drafts.exist(user, `notebook/${id}`)) throw fetched;
    home.value = begun ? begun.home : homeForNew();
  }
  startSaving(id, fetched instanceof Refusal ? undefined : fetched, user);
  if (!query.has("notebook")) history.replaceState(null, "", notebookLink(id));
  let isListed = true;
  saveState.subscribe((state) => {
    if (state !== "saved" || !isListed) return;
    isListed = false;
    changeUnsaved((unsaved) => unsaved.filter((other) => other.id !== id));
  });
  const language = foreignLanguage(notebook.peek());
  if (language)
    notify(
      `This notebook was written for ${language}. Only Python runs here, so its cells will fail.`,
      "warning",
    );
}
