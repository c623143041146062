// What the page knows beyond the file: its place in the session's log, and how each cell last ran. The gateway
// keeps it beside the file, so that none of it shows in git. It reads `cursor` and `unfinished`, to write the
// outputs of runs that end while no page is open.
import { type Done, isObject } from "../api/protocol";
import { type Cell, type Cursor, isActive, type Notebook, type Output, type Run } from "./notebook";

/** A third of the gateway's limit in bytes, since a character may take three. */
const MAX_CHARACTERS = 1_000_000;
const MAX_UNFINISHED = 500;

export interface CellState {
  id: string;
  /** Of its source. A cell that another program has edited did not run as `run` says. */
  hash: number;
  run?: Omit<Run, "code"> & { code?: string };
  /** The display ids of its outputs, by their places. */
  displays?: Record<number, string>;
}

interface Unfinished {
  execution: string;
  after: number;
  cell: string;
  index: number;
  source: string;
  count: number | null;
  ended?: { done?: Done & { seq: number } };
}

export interface SavedState {
  /** Tells which save wrote it. */
  save?: string;
  cursor?: Cursor;
  unfinished: Unfinished[];
  cells: CellState[];
}

export function hashOf(text: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return hash;
}

export function cellState({ id, source, run, outputs }: Cell): CellState {
  const displays = outputs.flatMap((output, index) =>
    "displayId" in output && output.displayId ? [[index, output.displayId]] : [],
  );
  return {
    id,
    hash: hashOf(source),
    run: run && { ...run, code: run.code === source ? undefined : run.code },
    displays: displays.length ? Object.fromEntries(displays) : undefined,
  };
}

/** With no session, a run will go to a new one, whose log starts again. */
export function writeState(notebook: Notebook, save: string, hasSession = true): string {
  const cursor = hasSession ? notebook.cursor : { session: notebook.cursor.session, seq: 0 };
  const unfinished = notebook.cells
    .flatMap((cell, index): Unfinished[] => {
      if (!cell.run || !isActive(cell)) return [];
      const { execution, after = cell.run.phase === "unsent" ? cursor.seq : 0 } = cell.run;
      return [{ execution, after, cell: cell.id, index, source: cell.source, count: cell.count }];
    })
    .slice(0, MAX_UNFINISHED);
  // The cells are one string, which the gateway passes on without building them.
  const write = (runs: Unfinished[], cells: Cell[]): string =>
    JSON.stringify({ save, cursor, unfinished: runs, cells: JSON.stringify(cells.map(cellState)) });
  const whole = write(unfinished, [...notebook.cells]);
  if (whole.length <= MAX_CHARACTERS) return whole;
  const underWay = write(unfinished, notebook.cells.filter(isActive));
  return underWay.length <= MAX_CHARACTERS ? underWay : write([], []);
}

export function readState(text: string): SavedState {
  try {
    const state: unknown = JSON.parse(text);
    if (isObject(state) && Array.isArray(state.unfinished))
      return { ...(state as unknown as SavedState), cells: JSON.parse(state.cells as string) };
  } catch {
    // Another client has saved the notebook, with no state or one of its own.
  }
  return { unfinished: [], cells: [] };
}

/** Ids for the cells of a file that has none: that of the known cell with the same source, or else in its place. */
export function matchIds(sources: readonly string[], known: readonly CellState[]): (string | undefined)[] {
  const byHash = new Map<number, number[]>();
  for (const [place, { hash }] of known.entries()) byHash.set(hash, [...(byHash.get(hash) ?? []), place]);
  const places = sources.map((source) => byHash.get(hashOf(source))?.shift());
  const taken = new Set(places);
  let previous = -1;
  return places.map((found) => {
    const place = found ?? (taken.has(previous + 1) ? undefined : previous + 1);
    taken.add(place);
    previous = place ?? previous;
    return known[place ?? -1]?.id;
  });
}

function restoreRun(cell: Cell, saved: CellState, state: SavedState): Run | undefined {
  if (!saved.run) return undefined;
  const run: Run = { ...saved.run, code: saved.run.code ?? cell.source };
  const done = state.unfinished.find(({ execution }) => execution === run.execution)?.ended?.done;
  if (!done) return run.phase === "unsent" ? undefined : run;
  const { status, variables, undone, usage, error, seq } = done;
  return { ...run, phase: "done", done: { status, variables, undone, usage, error }, through: seq };
}

export function withState(notebook: Notebook, state: SavedState): Notebook {
  const known = new Map(state.cells.map((saved) => [saved.id, saved]));
  const cells = notebook.cells.map((cell) => {
    const saved = known.get(cell.id);
    // A run that is under way stays with its cell, whatever was done to the source.
    if (!saved || (saved.hash !== hashOf(cell.source) && saved.run?.phase === "done")) return cell;
    const outputs = cell.outputs.map((output, index): Output => {
      const displayId = saved.displays?.[index];
      return displayId && "data" in output ? { ...output, displayId } : output;
    });
    return { ...cell, outputs, run: restoreRun(cell, saved, state) };
  });
  return { ...notebook, cells, cursor: state.cursor ?? notebook.cursor };
}
