// Which cells are chosen, and whether keys go to one's text (edit mode) or to the notebook (command mode).
import { batch, computed, signal } from "@preact/signals";
import type { Cell } from "../model/notebook";
import { notebook } from "./page";

const head = signal("");
const anchor = signal("");
export const editing = signal(false);
/** Markdown cells that show their source. */
export const unrendered = signal<ReadonlySet<string>>(new Set());
/** Set to move the keyboard's focus to the active cell, and cleared by the cell that takes it. */
export const focusWanted = signal<{ at?: "start" | "end" } | undefined>(undefined);

const indexOf = (id: string): number => notebook.value.cells.findIndex((cell) => cell.id === id);

export const activeIndex = computed(() => Math.max(0, indexOf(head.value)));
export const activeCell = computed<Cell | undefined>(() => notebook.value.cells[activeIndex.value]);
export const activeId = computed(() => activeCell.value?.id);

/** The first chosen cell's index, and the index after the last. */
export const range = computed((): [number, number] => {
  const other = indexOf(anchor.value);
  const ends = [activeIndex.value, other < 0 ? activeIndex.value : other];
  return [Math.min(...ends), Math.max(...ends) + 1];
});

export const selectedCells = (): Cell[] => notebook.value.cells.slice(...range.value);

export function setRendered(ids: readonly string[], rendered: boolean): void {
  const next = new Set(unrendered.peek());
  for (const id of ids) rendered ? next.delete(id) : next.add(id);
  if (next.size !== unrendered.peek().size) unrendered.value = next;
}

/** Records where the focus already is. */
export function noteFocus(id: string, inEditor: boolean): void {
  batch(() => {
    if (inEditor || head.value !== id) anchor.value = id;
    head.value = id;
    editing.value = inEditor;
  });
}

export function select(
  index: number,
  options: { edit?: boolean; extend?: boolean; at?: "start" | "end" } = {},
): void {
  const { cells } = notebook.value;
  const cell = cells[Math.max(0, Math.min(index, cells.length - 1))];
  if (!cell) return;
  batch(() => {
    if (!options.extend) anchor.value = cell.id;
    else if (indexOf(anchor.value) < 0) anchor.value = activeId.value ?? "";
    head.value = cell.id;
    editing.value = options.edit ?? false;
    if (options.edit && cell.type === "markdown") setRendered([cell.id], false);
    focusWanted.value = { at: options.at };
  });
}

export const selectId = (id: string): void => select(indexOf(id));
