// Undoing a split or a merge moves the border between cells, and must keep what was typed on either side since.
import type { Cell } from "./notebook";

/** How far to look, on each side of a border, for the text that used to be there. */
const CONTEXT = 200;

/** The text of the cell `whole` is that of the cells `parts`, with `gap` between them. */
export interface Seam {
  readonly whole: string;
  readonly parts: readonly string[];
  readonly gap: string;
}

function likeness(text: string, end: number, start: number, left: string, right: string): number {
  let [before, after] = [0, 0];
  while (before < Math.min(left.length, CONTEXT) && text[end - 1 - before] === left.at(-1 - before))
    before += 1;
  while (after < Math.min(right.length, CONTEXT) && text[start + after] === right[after]) after += 1;
  return before + after;
}

/** The gap in `text` that best matches the one between `left` and `right`, or the end if it has none. */
function findBorder(text: string, gap: string, left: string, right: string): number {
  let best = { at: text.length, score: Number.NEGATIVE_INFINITY };
  for (let at = 0; at <= text.length; at += 1) {
    if (!text.startsWith(gap, at)) continue;
    const drift = Math.abs(at - left.length) / (text.length + left.length + 1);
    const score = likeness(text, at, at + gap.length, left, right) - drift;
    if (score > best.score) best = { at, score };
  }
  return best.at;
}

function cut(text: string, gap: string, [first = "", ...others]: readonly string[]): string[] {
  if (!others.length) return [text];
  const at = findBorder(text, gap, first, others.join(gap));
  return [text.slice(0, at), ...cut(text.slice(at + gap.length), gap, others)];
}

/**
 * `from` and `to` are the cells on either side of a split or merge. Gives them again as they would have been,
 * had the text in `current` been typed first.
 */
export function carryEdits(
  { whole, parts, gap }: Seam,
  from: readonly Cell[],
  current: readonly Cell[],
  to: readonly Cell[],
): [readonly Cell[], readonly Cell[]] {
  const textsIn = (cells: readonly Cell[], ids: readonly string[]): string[] =>
    ids.flatMap((id) => cells.find((cell) => cell.id === id)?.source ?? []);
  const rewrite = (cells: readonly Cell[], ids: readonly string[], texts: string[]): Cell[] =>
    cells.map((cell) =>
      ids.includes(cell.id) ? { ...cell, source: texts[ids.indexOf(cell.id)] ?? "" } : cell,
    );
  const joins = textsIn(from, parts).length === parts.length;
  const [sources, targets] = joins ? [parts, [whole]] : [[whole], parts];
  const typed = textsIn(current, sources);
  // Another tab has deleted one of them.
  if (typed.length < sources.length) return [from, to];
  const text = typed.join(gap);
  return [rewrite(from, sources, typed), rewrite(to, targets, cut(text, gap, textsIn(to, targets)))];
}
