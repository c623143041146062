// Find and replace across the cells' sources.
import { batch, computed, signal } from "@preact/signals";
import { compile, findIn, type Query, replaceIn, type Span } from "../model/find";
import type { Cell } from "../model/notebook";
import { plural } from "../model/words";
import { rewrite } from "./editing";
import { notify } from "./notices";
import { notebook } from "./page";
import { activeIndex, noteFocus, select, setRendered } from "./selection";

/** Only so many are counted and marked. Replace all reaches the rest too. */
export const MAX_MATCHES = 5000;

export interface Match extends Span {
  readonly cell: string;
  readonly index: number;
}

/** Set while the bar is open; a new object each time that it should take the focus. */
export const finding = signal<object | undefined>(undefined);
export const query = signal<Query>({ text: "", matchCase: false, wholeWord: false, regex: false });
/** The current match is the first at or after this place. */
const place = signal({ index: 0, from: 0 });
/** Set to scroll to the current match, and cleared by the editor that does. */
export const revealWanted = signal(false);

export const queryProblem = computed(() => {
  try {
    compile(query.value);
    return undefined;
  } catch (error) {
    return (error as Error).message;
  }
});

/** An editor has one character for each line's end, so offsets are counted in that form. */
const textOf = (cell: Cell): string => cell.source.replace(/\r\n?/g, "\n");
const NONE: readonly Match[] = [];

export const matches = computed((): readonly Match[] => {
  if (!finding.value || !query.value.text || queryProblem.value) return NONE;
  const found: Match[] = [];
  for (const [index, cell] of notebook.value.cells.entries()) {
    for (const { from, to } of findIn(textOf(cell), query.value)) {
      if (found.push({ cell: cell.id, index, from, to }) === MAX_MATCHES) return found;
    }
  }
  return found;
});

export const currentMatch = computed((): Match | undefined => {
  const { index, from } = place.value;
  const isAhead = (match: Match): boolean => (match.index - index || match.from - from) >= 0;
  return matches.value.find(isAhead) ?? matches.value[0];
});

function goTo(match: Match | undefined): void {
  if (!match) return;
  batch(() => {
    place.value = match;
    setRendered([match.cell], false);
    noteFocus(match.cell, false);
    revealWanted.value = true;
  });
}

export function openFind(): void {
  const selected = getSelection()?.toString() ?? "";
  if (selected && !selected.includes("\n")) query.value = { ...query.value, text: selected, regex: false };
  place.value = { index: activeIndex.value, from: 0 };
  finding.value = {};
}

export function closeFind(): void {
  batch(() => {
    select(activeIndex.value);
    finding.value = undefined;
  });
}

export function changeQuery(change: Partial<Query>): void {
  query.value = { ...query.value, ...change };
  goTo(currentMatch.value);
}

export function stepMatch(by: -1 | 1): void {
  const all = matches.value;
  if (currentMatch.value) goTo(all.at((all.indexOf(currentMatch.value) + by) % all.length));
}

export function replaceCurrent(replacement: string): void {
  const match = currentMatch.value;
  const cell = match && notebook.value.cells[match.index];
  if (!cell) return;
  const { source } = replaceIn(textOf(cell), query.value, replacement, match.from);
  rewrite(new Map([[cell.id, source]]));
  // Past what was put in, which may match too.
  place.value = { index: match.index, from: match.to + source.length - textOf(cell).length };
  goTo(currentMatch.value);
}

export function replaceAll(replacement: string): void {
  if (!currentMatch.value) return;
  const sources = new Map<string, string>();
  let total = 0;
  for (const cell of notebook.value.cells) {
    const { source, count } = replaceIn(textOf(cell), query.value, replacement);
    if (count) sources.set(cell.id, source);
    total += count;
  }
  rewrite(sources);
  notify(
    `Made ${plural(total, "replacement")} in ${plural(sources.size, "cell")}. Esc, then Z, undoes that.`,
  );
}
