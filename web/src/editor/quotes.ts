// CodeMirror steps over all three closing quotes at the first that is typed, so the other two would open a string.

import { syntaxTree } from "@codemirror/language";
import { Prec } from "@codemirror/state";
import { EditorView } from "@codemirror/view";

function stepOverQuote(view: EditorView, from: number, to: number, typed: string): boolean {
  const { state } = view;
  if (from !== to || !["'", '"'].includes(typed) || state.selection.ranges.length > 1) return false;
  const string = syntaxTree(state).resolveInner(from, 1);
  if (!string.name.endsWith("String") || from < string.to - 3) return false;
  const triple = typed.repeat(3);
  const text = state.sliceDoc(string.from, string.to).replace(/^[a-z]*/i, "");
  if (text.length < 6 || !text.startsWith(triple) || !text.endsWith(triple)) return false;
  view.dispatch({ selection: { anchor: from + 1 }, userEvent: "input.type" });
  return true;
}

export const tripleQuotes = Prec.high(EditorView.inputHandler.of(stepOverQuote));
