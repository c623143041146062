// A cell's CodeMirror editor.
import { closeBrackets, closeBracketsKeymap } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { pythonLanguage } from "@codemirror/lang-python";
import {
  bracketMatching,
  defineLanguageFacet,
  indentOnInput,
  indentUnit,
  Language,
  syntaxHighlighting,
} from "@codemirror/language";
import { highlightSelectionMatches, selectNextOccurrence } from "@codemirror/search";
import { Annotation, Compartment, EditorState, type Extension, Transaction } from "@codemirror/state";
import { drawSelection, EditorView, keymap, lineNumbers } from "@codemirror/view";
import { GFM, parser as markdownParser } from "@lezer/markdown";
import type { CellType } from "../model/notebook";
import { closeHelp, kernelAssistance } from "./assist";
import { highlighter } from "./highlight";
import { matchMarks } from "./matches";
import { tripleQuotes } from "./quotes";

export interface EditorOptions {
  type: CellType;
  readOnly: boolean;
  numbered: boolean;
}

export interface EditorHost {
  changed(source: string): void;
  /** The cursor tried to leave by the top (-1) or the bottom (1). */
  leave(direction: -1 | 1): void;
  /** Gives the text to insert for a pasted image, if the cell takes images. */
  attach(image: File): Promise<string> | undefined;
}

// The bare parser, because @codemirror/lang-markdown brings HTML, CSS and JavaScript into the first load.
export const markdownLanguage = new Language(
  defineLanguageFacet(),
  markdownParser.configure(GFM),
  [],
  "markdown",
);

const NOTEBOOK_KEYS = ["Mod-Enter", "Escape"];
const editingKeys = defaultKeymap
  .filter(({ key }) => !NOTEBOOK_KEYS.includes(key ?? ""))
  .map((binding) => (binding.key === "Enter" ? { key: "Enter", run: binding.run } : binding));

const BY_TYPE: Record<CellType, Extension> = {
  code: [
    pythonLanguage,
    closeBrackets(),
    tripleQuotes,
    keymap.of(closeBracketsKeymap),
    indentOnInput(),
    kernelAssistance,
  ],
  markdown: [
    markdownLanguage,
    EditorView.lineWrapping,
    EditorView.contentAttributes.of({ spellcheck: "true" }),
  ],
  raw: [EditorView.lineWrapping],
};

const fromOutside = Annotation.define<boolean>();
const configurable = new Compartment();

/** The cursor of the editor in `parent`. */
export const cursorOffset = (parent: HTMLElement | null): number =>
  (parent && EditorView.findFromDOM(parent)?.state.selection.main.head) ?? 0;

function configuration({ type, readOnly, numbered }: EditorOptions): Extension {
  return [
    readOnly && type === "code" ? pythonLanguage : BY_TYPE[type],
    numbered ? lineNumbers() : [],
    EditorState.readOnly.of(readOnly),
    // Enter and Escape lead in and out of an editor; Tab, which it uses itself, passes it by.
    EditorView.contentAttributes.of({ "aria-label": `Source of the ${type} cell`, tabindex: "-1" }),
  ];
}

function leaveAtEdge(host: EditorHost, direction: -1 | 1) {
  return (view: EditorView): boolean => {
    const { main } = view.state.selection;
    const target = view.moveVertically(main, direction > 0);
    const sameRow = view.coordsAtPos(main.head)?.top === view.coordsAtPos(target.head)?.top;
    if (main.empty && sameRow) host.leave(direction);
    return main.empty && sameRow;
  };
}

function pasteImage(host: EditorHost, event: ClipboardEvent, view: EditorView): boolean {
  const image = [...(event.clipboardData?.files ?? [])].find((file) => file.type.startsWith("image/"));
  const attached = image && !view.state.readOnly ? host.attach(image) : undefined;
  void attached?.then((text) => view.dispatch(view.state.replaceSelection(text)));
  return attached !== undefined;
}

export function createEditor(
  parent: Element,
  source: string,
  options: EditorOptions,
  host: EditorHost,
): EditorView {
  const extensions = [
    configurable.of(configuration(options)),
    history(),
    EditorView.scrollMargins.of(() => ({ top: 70, bottom: 90 })),
    drawSelection(),
    bracketMatching(),
    highlightSelectionMatches({ minSelectionLength: 2 }),
    matchMarks,
    indentUnit.of("    "),
    syntaxHighlighting(highlighter),
    EditorState.allowMultipleSelections.of(true),
    keymap.of([
      { key: "ArrowUp", run: leaveAtEdge(host, -1) },
      { key: "ArrowDown", run: leaveAtEdge(host, 1) },
      indentWithTab,
      { key: "Mod-d", run: selectNextOccurrence, preventDefault: true },
      ...editingKeys,
      ...historyKeymap,
    ]),
    EditorView.domEventHandlers({
      paste: (event, view) => pasteImage(host, event, view),
      blur(event, view) {
        if (!view.dom.contains(event.relatedTarget as Node | null)) setTimeout(() => closeHelp(view));
      },
    }),
    EditorView.updateListener.of((update) => {
      const typed = update.transactions.some(
        (change) => change.docChanged && !change.annotation(fromOutside),
      );
      if (typed) host.changed(update.state.doc.toString());
    }),
  ];
  return new EditorView({ parent, doc: source, extensions });
}

export function configureEditor(view: EditorView, options: EditorOptions): void {
  view.dispatch({ effects: configurable.reconfigure(configuration(options)) });
}

/** Replaces only what differs, so that the cursor stays put when another tab's edit arrives. */
export function setEditorText(view: EditorView, source: string): void {
  const [old, next] = [view.state.doc.toString(), source.replace(/\r\n?/g, "\n")];
  if (old === next) return;
  const shortest = Math.min(old.length, next.length);
  let from = 0;
  while (from < shortest && old[from] === next[from]) from += 1;
  let kept = 0;
  while (kept < shortest - from && old.at(-1 - kept) === next.at(-1 - kept)) kept += 1;
  const changes = { from, to: old.length - kept, insert: next.slice(from, next.length - kept) };
  // Were it in this editor's history, Ctrl+Z after a split would bring back the half that has moved out.
  view.dispatch({ changes, annotations: [fromOutside.of(true), Transaction.addToHistory.of(false)] });
}
