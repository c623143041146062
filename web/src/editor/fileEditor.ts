// The CodeMirror editor of a whole text file.
import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { pythonLanguage } from "@codemirror/lang-python";
import { bracketMatching, indentOnInput, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { highlightSelectionMatches, search, searchKeymap } from "@codemirror/search";
import { EditorState, type Extension } from "@codemirror/state";
import { drawSelection, EditorView, keymap, lineNumbers } from "@codemirror/view";
import { markdownLanguage } from "./editor";
import { highlighter } from "./highlight";

function languageOf(path: string): Extension {
  if (/\.py[iw]?$/i.test(path)) return [pythonLanguage, indentOnInput()];
  if (/\.(md|markdown)$/i.test(path)) return [markdownLanguage, EditorView.lineWrapping];
  return /\.(txt|rst|tex)$/i.test(path) ? EditorView.lineWrapping : [];
}

export function createFileEditor(
  parent: Element,
  file: { path: string; text: string; readOnly: boolean },
  changed: () => void,
): EditorView {
  const usesTabs = /(^|\/)makefile$|\.(mk|tsv)$/i.test(file.path) || /^\t/m.test(file.text);
  const extensions = [
    languageOf(file.path),
    // By default a CR is a line break too, and would be saved as LF.
    EditorState.lineSeparator.of("\n"),
    EditorView.clipboardInputFilter.of((text) => text.replaceAll("\r\n", "\n")),
    EditorState.readOnly.of(file.readOnly),
    EditorState.allowMultipleSelections.of(true),
    EditorView.contentAttributes.of({ "aria-label": "Text of the file", tabindex: "0" }),
    lineNumbers(),
    history(),
    drawSelection(),
    bracketMatching(),
    highlightSelectionMatches({ minSelectionLength: 2 }),
    search({ top: true }),
    indentUnit.of(usesTabs ? "\t" : "    "),
    syntaxHighlighting(highlighter),
    keymap.of([indentWithTab, ...searchKeymap, ...defaultKeymap, ...historyKeymap]),
    EditorView.updateListener.of(({ docChanged }) => docChanged && changed()),
  ];
  return new EditorView({ parent, doc: file.text, extensions });
}

/** Undo takes this back too. The cursor stays as far from the start as it was. */
export function replaceText(view: EditorView, text: string): void {
  const { doc, selection } = view.state;
  const anchor = Math.min(selection.main.head, text.length);
  view.dispatch({ changes: { from: 0, to: doc.length, insert: text }, selection: { anchor } });
}
