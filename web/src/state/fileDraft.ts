// The unsaved text of an open file, kept in the browser so that it outlasts the tab.
import type { Signal } from "@preact/signals";
import { DraftStore } from "./drafts";
import { filePath, workspace } from "./folder";
import { notify } from "./notices";
import { viewer } from "./page";
import { reachOf } from "./surroundings";

/** A browser has room for about five million, which notebooks' drafts share. */
const MAX_CHARACTERS = 1_000_000;

interface Draft {
  text: string;
  /** Of the file that the text began from. */
  digest: string;
}

/** With the folder's place on disk, since `kernelgate notebook` serves one project after another at one address. */
const documentOf = (path: string): string =>
  `file/${encodeURIComponent([location.pathname, reachOf(workspace.peek())?.path, filePath(path)].join(" "))}`;

export class FileDraft {
  private readonly user = viewer.peek()?.user ?? "";
  private document: string;
  private drafts: DraftStore<Draft>;
  private isKept = true;

  constructor(private readonly path: Signal<string>) {
    this.document = documentOf(path.peek());
    this.drafts = new DraftStore(this.user, this.document);
  }

  /** Two texts cannot be joined, so any other draft waits for the next time that the file is opened. */
  takeOver(): Draft | undefined {
    return this.drafts.takeOver(1)[0];
  }

  keep(draft: Draft): void {
    const path = this.path.peek();
    if (documentOf(path) !== this.document) {
      this.discard();
      this.document = documentOf(path);
      this.drafts = new DraftStore(this.user, this.document);
    }
    const wasKept = this.isKept;
    this.isKept = draft.text.length <= MAX_CHARACTERS && this.drafts.store(draft);
    if (wasKept && !this.isKept)
      notify(`This browser cannot keep a draft of “${path}”, so save it before you leave.`, "warning");
  }

  discard(): void {
    this.drafts.discard();
  }
}
