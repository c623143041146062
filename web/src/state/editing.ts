// Changes to the list of cells, and their undo history. Each editor has its own history for text.
import { batch } from "@preact/signals";
import { randomId } from "../api/protocol";
import { mergeCells } from "../model/merge";
import { type Cell, type CellType, isActive, isUnvetted, markUnvetted, newCell } from "../model/notebook";
import { notebook } from "./page";
import { runCells } from "./runner";
import { activeCell, activeIndex, editing, range, select, selectedCells, setRendered } from "./selection";

const HISTORY_STEPS = 200;

interface Step {
  before: readonly Cell[];
  after: readonly Cell[];
  index: number;
}

const undoable: Step[] = [];
const redoable: Step[] = [];
let clipboard: readonly Cell[] = [];

/** A copy that is not in the notebook hears no events, so it must not claim to be running. */
const atRest = (cell: Cell): Cell => (isActive(cell) ? { ...cell, run: undefined } : cell);

function splice(start: number, end: number, added: readonly Cell[]): void {
  const before = notebook.value.cells;
  const after = [...before.slice(0, start), ...added, ...before.slice(end)];
  if (!after.length) after.push(newCell());
  if (undoable.push({ before, after, index: start }) > HISTORY_STEPS) undoable.shift();
  redoable.length = 0;
  notebook.value = { ...notebook.value, cells: after };
}

function travel(from: Step[], to: Step[]): void {
  const step = from.pop();
  if (!step) return;
  const current = notebook.value.cells;
  const present = new Set(current.map((cell) => cell.id));
  const target = step.before.map((cell) => (present.has(cell.id) ? cell : atRest(cell)));
  const { cells } = mergeCells(step.after, current, target);
  to.push({ before: current, after: cells, index: step.index });
  notebook.value = { ...notebook.value, cells };
  select(step.index);
}

export const undo = (): void => travel(undoable, redoable);
export const redo = (): void => travel(redoable, undoable);

export function insert(index: number, type: CellType = "code", edit = false): void {
  batch(() => {
    splice(index, index, [newCell(type)]);
    select(index, { edit });
  });
}

export function remove(): void {
  const [start, end] = range.value;
  splice(start, end, []);
  select(start);
}

export function copy(): void {
  clipboard = selectedCells();
}

export function paste(index: number): void {
  if (!clipboard.length) return;
  const copies = clipboard.map((cell) => ({ ...cell, id: randomId(), run: undefined }));
  splice(index, index, copies);
  select(index + copies.length - 1);
}

/** Moves the chosen cells so that they come just before the cell now at `index`. */
export function moveTo(index: number): void {
  const { cells } = notebook.value;
  const [start, end] = range.value;
  if (index < 0 || index > cells.length || (index >= start && index <= end)) return;
  const moved = cells.slice(start, end);
  if (index < start) splice(index, end, [...moved, ...cells.slice(index, start)]);
  else splice(start, index, [...cells.slice(end, index), ...moved]);
  select(activeIndex.value, { extend: true });
}

export function setType(type: CellType): void {
  const changed = selectedCells().map((cell) =>
    cell.type === type ? cell : { ...cell, type, outputs: [], count: null, run: undefined },
  );
  setRendered(
    changed.map((cell) => cell.id),
    false,
  );
  splice(...range.value, changed);
  select(activeIndex.value, { extend: true, edit: editing.value });
}

export function split(offset: number): void {
  const cell = activeCell.value;
  if (!cell) return;
  const index = activeIndex.value;
  const above = {
    ...newCell(cell.type, cell.source.slice(0, offset).replace(/\n+$/, "")),
    attachments: cell.attachments,
  };
  const below = { ...cell, source: cell.source.slice(offset).replace(/^\n+/, "") };
  splice(index, index + 1, [markUnvetted(above, isUnvetted(cell)), below]);
  select(index + 1, { edit: true, at: "start" });
}

/** Joins the chosen cells, or a single one with the next. */
export function join(): void {
  const [start, end] = range.value;
  const cells = notebook.value.cells.slice(start, Math.max(end, start + 2));
  const [first] = cells;
  if (!first || cells.length < 2) return;
  const source = cells.map((cell) => cell.source).join("\n\n");
  const attached = cells.flatMap((cell) => Object.entries(cell.attachments ?? {}));
  const attachments = attached.length ? Object.fromEntries(attached) : undefined;
  const joined = { ...first, source, attachments, outputs: [], count: null, run: undefined };
  splice(start, start + cells.length, [markUnvetted(joined, cells.some(isUnvetted))]);
  select(start);
}

export function clearOutputs(start: number, end: number): void {
  const clear = (cell: Cell): Cell =>
    isActive(cell) ? { ...cell, outputs: [] } : { ...cell, outputs: [], count: null, run: undefined };
  splice(start, end, notebook.value.cells.slice(start, end).map(clear));
}

export function run(cells: readonly Cell[]): void {
  setRendered(
    cells.map((cell) => cell.id),
    true,
  );
  runCells(cells);
}

export function runSelected(then: "stay" | "advance" | "insert"): void {
  const [, end] = range.value;
  run(selectedCells());
  if (then === "stay") select(activeIndex.value, { extend: true });
  else if (then === "insert" || end === notebook.value.cells.length) insert(end, "code", true);
  else select(end);
}
