// Changes to the list of cells, and their undo history. Each editor has its own history for text.
import { batch } from "@preact/signals";
import { randomId } from "../api/protocol";
import { mergeCells } from "../model/merge";
import { type Cell, type CellType, isActive, isUnvetted, markUnvetted, newCell } from "../model/notebook";
import { carryEdits, type Seam } from "../model/seams";
import { plural } from "../model/words";
import { attempt, notify } from "./notices";
import { notebook } from "./page";
import { runCells, stopCell } from "./runner";
import { activeCell, activeIndex, editing, range, select, selectedCells, setRendered } from "./selection";

const HISTORY_STEPS = 200;

interface Step {
  before: readonly Cell[];
  after: readonly Cell[];
  index: number;
  seam?: Seam;
}

const undoable: Step[] = [];
const redoable: Step[] = [];
let clipboard: readonly Cell[] = [];

/** The history's copy of a cell has heard no events since it was made. */
function upToDate(cell: Cell): Cell {
  if (!isActive(cell)) return cell;
  const { cells, removed = [] } = notebook.value;
  const live = [...removed, ...cells].find(({ run }) => run?.execution === cell.run?.execution);
  return { ...cell, outputs: live?.outputs ?? cell.outputs, count: live?.count ?? null, run: live?.run };
}

/** Code that has lost its cell must not start later. What has started, or is someone else's, goes on. */
function releaseRuns(dropped: readonly Cell[]): void {
  const waiting = dropped.filter(({ run }) => run?.phase !== "running" && !run?.by);
  for (const cell of waiting) void attempt("cancel the cell's run", () => stopCell(cell));
  if (waiting.length) notify("Its queued run was cancelled, with any of yours that waited behind it.");
  if (waiting.length < dropped.length)
    notify("Its run goes on. Interrupt stops it, and Z brings the cell back.");
}

function setCells(cells: readonly Cell[]): void {
  const shown = new Set(cells.map(({ run }) => run?.execution));
  const isGone = ({ run }: Cell): boolean => !shown.has(run?.execution);
  const dropped = notebook.value.cells.filter((cell) => isActive(cell) && isGone(cell));
  // After a merge or a change of type, the old id still belongs to a cell on the page.
  const added = dropped.map((cell) => ({ ...cell, id: randomId() }));
  const all = [...(notebook.value.removed ?? []).filter(isGone), ...added];
  const removed = all.filter((cell, index) => isActive(cell) || index >= all.length - HISTORY_STEPS);
  notebook.value = { ...notebook.value, cells, removed };
  releaseRuns(dropped);
}

function takeStep(after: readonly Cell[], index: number, seam?: Seam): void {
  if (undoable.push({ before: notebook.value.cells, after, index, seam }) > HISTORY_STEPS) undoable.shift();
  redoable.length = 0;
  setCells(after);
}

function splice(start: number, end: number, added: readonly Cell[], seam?: Seam): void {
  const before = notebook.value.cells;
  const after = [...before.slice(0, start), ...added, ...before.slice(end)];
  takeStep(after.length ? after : [newCell()], start, seam);
}

/** As one step to undo, since the page may hold the last copy of what the other program has replaced. */
export const takeProgramsCells = (cells: readonly Cell[]): void => takeStep(cells, activeIndex.value);

/** Where both the step and later typing changed a cell's text, the typing stays. A merge would keep both. */
function keepTyping(base: readonly Cell[], current: readonly Cell[], target: readonly Cell[]): Cell[] {
  const [was, now] = [base, current].map((cells) => new Map(cells.map(({ id, source }) => [id, source])));
  const clashing = target.filter(({ id, source }) => {
    const texts = new Set([was?.get(id), now?.get(id), source]);
    return texts.size === 3 && !texts.has(undefined);
  });
  if (clashing.length) notify(`Left as typed since: ${plural(clashing.length, "cell")}.`, "warning");
  return target.map((cell) =>
    clashing.includes(cell) ? { ...cell, source: now?.get(cell.id) ?? "" } : cell,
  );
}

function travel(from: Step[], to: Step[]): void {
  const step = from.pop();
  if (!step) return;
  const current = notebook.value.cells;
  const [base, target] = step.seam
    ? carryEdits(step.seam, step.after, current, step.before)
    : [step.after, step.before];
  const { cells } = mergeCells(base, current, keepTyping(base, current, target.map(upToDate)));
  to.push({ ...step, before: current, after: cells });
  setCells(cells);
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

export function setType(type: CellType, change = (source: string): string => source): void {
  const changed = selectedCells().map((cell) => ({
    ...(cell.type === type ? cell : { ...cell, type, outputs: [], count: null, run: undefined }),
    source: change(cell.source),
  }));
  setRendered(
    changed.map((cell) => cell.id),
    false,
  );
  splice(...range.value, changed);
  select(activeIndex.value, { extend: true, edit: editing.value });
}

/** Gives cells new text, as one step to undo. */
export function rewrite(sources: ReadonlyMap<string, string>): void {
  const { cells } = notebook.value;
  const start = cells.findIndex(({ id }) => sources.has(id));
  const change = (cell: Cell): Cell => {
    const source = sources.get(cell.id);
    return source === undefined ? cell : { ...cell, source };
  };
  if (start >= 0) splice(start, cells.length, cells.slice(start).map(change));
}

export function setHeading(level: number): void {
  const heading = (source: string): string => `${"#".repeat(level)} ${source.replace(/^#+ */, "")}`;
  setType("markdown", heading);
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
  const gap = cell.source.slice(above.source.length, cell.source.length - below.source.length);
  const seam = { whole: cell.id, parts: [above.id, below.id], gap };
  splice(index, index + 1, [markUnvetted(above, isUnvetted(cell)), below], seam);
  select(index + 1, { edit: true, at: "start" });
}

/** Joins the chosen cells, or a single one with the next. */
export function join(): void {
  const [start, end] = range.value;
  const cells = notebook.value.cells.slice(start, Math.max(end, start + 2));
  const [first] = cells;
  if (!first || cells.length < 2) return;
  const seam = { whole: first.id, parts: cells.map((cell) => cell.id), gap: "\n\n" };
  const source = cells.map((cell) => cell.source).join(seam.gap);
  const attached = cells.flatMap((cell) => Object.entries(cell.attachments ?? {}));
  const attachments = attached.length ? Object.fromEntries(attached) : undefined;
  const joined = { ...first, source, attachments, outputs: [], count: null, run: undefined };
  splice(start, start + cells.length, [markUnvetted(joined, cells.some(isUnvetted))], seam);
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
