// The files and the terminal that are open beside the notebook.
import { type Signal, signal } from "@preact/signals";
import { afterMove, nameOf } from "../model/paths";
import { makeRoomForDocument } from "./layout";
import { confirm } from "./notices";
import { beforeSignedOut } from "./signIn";

export interface OpenDocument {
  kind: "file" | "terminal";
  path: Signal<string>;
  /** While it has changes that are not saved, this gives its text. */
  unsaved: Signal<(() => string) | undefined>;
  /** These two are set by its editor. */
  save?: () => Promise<void>;
  discardDraft?: () => void;
}

export const documents = signal<readonly OpenDocument[]>([]);
/** Undefined while the notebook is in front. */
export const frontDocument = signal<OpenDocument | undefined>(undefined);

export const titleOf = ({ kind, path }: OpenDocument): string =>
  kind === "file" ? nameOf(path.value) : "Terminal";

function open(kind: OpenDocument["kind"], path: string): void {
  const found = documents.peek().find((other) => other.kind === kind && other.path.peek() === path);
  const shown = found ?? { kind, path: signal(path), unsaved: signal(undefined) };
  if (!found) documents.value = [...documents.peek(), shown];
  frontDocument.value = shown;
  makeRoomForDocument();
}

export const openFile = (path: string): void => open("file", path);
export const openTerminal = (): void => open("terminal", "");

export async function closeDocument(closed: OpenDocument): Promise<void> {
  const text = `Your changes to “${closed.path.peek()}” have not been saved.`;
  if (closed.unsaved.peek() && !(await confirm("Discard the changes?", text, "Discard"))) return;
  closed.discardDraft?.();
  const index = documents.peek().indexOf(closed);
  documents.value = documents.peek().filter((other) => other !== closed);
  if (frontDocument.peek() === closed) frontDocument.value = documents.peek()[index - 1];
}

export function documentsMoved(from: string, to: string): void {
  for (const { kind, path } of documents.peek())
    if (kind === "file") path.value = afterMove(path.peek(), from, to);
}

const unsavedFiles = (): { name: string; text: string }[] =>
  documents.peek().flatMap((open) => {
    const text = open.unsaved.peek()?.();
    return text === undefined ? [] : [{ name: titleOf(open), text }];
  });

beforeSignedOut(() => {
  const files = unsavedFiles();
  documents.value = [];
  return { files };
});
addEventListener("beforeunload", (event) => {
  if (documents.peek().some(({ unsaved }) => unsaved.peek())) event.preventDefault();
});
