import type { EditorView } from "@codemirror/view";
import { useEffect, useRef, useState } from "preact/hooks";
import { createFileEditor, replaceText } from "../../editor/fileEditor";
import type { OpenDocument } from "../../state/documents";
import { attempt, describeError } from "../../state/notices";
import { editable } from "../../state/page";
import { loadSurroundings } from "../../state/surroundings";
import { readVersion, TextFile } from "../../state/textFile";

function Rival({ file }: { file: TextFile }) {
  const rival = file.rival.value;
  if (!rival) return null;
  const keepMine = () => attempt("save the file", () => file.save(true));
  return (
    <div class="banner warning" role="alert">
      <p>
        {rival === "deleted"
          ? "This file has been deleted or moved."
          : "This file was changed elsewhere while you edited it, so your changes are not saved."}
      </p>
      {rival !== "deleted" && (
        <button type="button" title="Undo brings yours back" onClick={() => file.takeRival()}>
          Load theirs
        </button>
      )}
      {editable.value && (
        <button type="button" onClick={keepMine}>
          {rival === "deleted" ? "Save it again" : "Replace with mine"}
        </button>
      )}
    </div>
  );
}

interface Props {
  open: OpenDocument;
  /** Changes when the file does. */
  stamp: string;
  inFront: boolean;
}

export function TextEditor({ open, stamp, inFront }: Props) {
  const parent = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>();
  // Not state, which an effect sees as it was at its render: that could make a second editor.
  const loaded = useRef<TextFile>();
  const [file, setFile] = useState<TextFile>();
  const [problem, setProblem] = useState("");

  useEffect(() => {
    let current = true;
    const load = async (): Promise<void> => {
      const path = open.path.peek();
      // A draft's name depends on the surroundings.
      const [version] = await Promise.all([readVersion(path), loadSurroundings().catch(() => {})]);
      if (!current) return;
      if (!version) throw new Error("There is no such file.");
      const shown = { path, text: version.text, readOnly: !editable.peek() };
      const editor = createFileEditor(parent.current as Element, shown, () => made.edited());
      const made = new TextFile(open, version, {
        text: () => editor.state.doc.toString(),
        show: (text) => replaceText(editor, text),
      });
      view.current = editor;
      open.save = () => made.save();
      open.discardDraft = () => made.draft.discard();
      if (editable.peek()) made.restoreDraft(version);
      loaded.current = made;
      setFile(made);
    };
    (loaded.current?.refresh() ?? load()).then(
      () => current && setProblem(""),
      (error) => current && setProblem(describeError(error)),
    );
    return () => {
      current = false;
    };
  }, [stamp]);
  // The draft follows a file that is moved.
  useEffect(() => loaded.current?.edited(), [open.path.value]);
  useEffect(() => () => view.current?.destroy(), []);
  useEffect(() => void (inFront && view.current?.focus()), [inFront, file]);

  return (
    <>
      {problem && (
        <p class={file ? "banner warning" : "empty"} role="status">
          {file && "The file on disk has changed. "}
          {problem}
        </p>
      )}
      {file && <Rival file={file} />}
      <div class="input" hidden={!file}>
        <div ref={parent} class="source" />
      </div>
    </>
  );
}
