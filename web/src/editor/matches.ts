// Marks what Find has found in an editor.
import { StateEffect, StateField } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView } from "@codemirror/view";
import type { Span } from "../model/find";

const FOUND = Decoration.mark({ class: "found" });
const CURRENT = Decoration.mark({ class: "found current" });

const setMarks = StateEffect.define<DecorationSet>();

export const matchMarks = StateField.define<DecorationSet>({
  create: () => Decoration.none,
  update(marks, { effects, changes }) {
    for (const effect of effects) if (effect.is(setMarks)) return effect.value;
    return marks.map(changes);
  },
  provide: (field) => EditorView.decorations.from(field),
});

export function markMatches(view: EditorView, spans: readonly Span[], current: Span | undefined): void {
  if (!spans.length && !view.state.field(matchMarks).size) return;
  const marks = spans
    .filter(({ from, to }) => from < to && to <= view.state.doc.length)
    .map((span) => (span === current ? CURRENT : FOUND).range(span.from, span.to));
  view.dispatch({ effects: setMarks.of(Decoration.set(marks)) });
}

export function revealMatch(view: EditorView, { from, to }: Span): void {
  if (to > view.state.doc.length) return;
  // The margin leaves room for the header and the bar.
  const effects = EditorView.scrollIntoView(from, { yMargin: 90 });
  view.dispatch({ selection: { anchor: from, head: to }, effects });
}
