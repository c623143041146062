// The document. Everything in it is immutable, so what did not change need not be drawn again.
import { type Answer, type By, type Done, type Json, type PromptKind, randomId } from "../api/protocol";
import type { Terminal } from "./terminal";

export type CellType = "code" | "markdown" | "raw";

export interface StreamOutput {
  readonly output_type: "stream";
  readonly name: string;
  readonly terminal: Terminal;
  /** As the file had it, until more is printed. */
  readonly original?: string;
}

export interface RichOutput {
  readonly output_type: "display_data" | "execute_result";
  readonly data: Json;
  readonly metadata: Json;
  readonly execution_count?: number | null;
  readonly displayId?: string;
}

export interface ErrorOutput {
  readonly output_type: "error";
  readonly ename: string;
  readonly evalue: string;
  readonly traceback: readonly string[];
}

export type Output = StreamOutput | RichOutput | ErrorOutput;

/** A question and its answer are kept as a display, with plain text beside it for other programs. */
export const PROMPT_TYPE = "application/vnd.kernelgate.prompt+json";
/** A remark by the page, such as that output was dropped. */
export const NOTE_TYPE = "application/vnd.kernelgate.note+json";

export interface PromptRecord {
  readonly prompt: string;
  readonly question: string;
  readonly kind: PromptKind;
  readonly answer?: Answer;
}

export interface Run {
  readonly execution: string;
  readonly code: string;
  /** `unsent` until the session's log shows it. */
  readonly phase: "unsent" | "queued" | "running" | "done";
  /** Set when a client other than this notebook ran it. */
  readonly by?: By;
  readonly startedAt?: number;
  readonly done?: Done;
  /** Its events in the log come after this one. */
  readonly after?: number;
  /** The last of them, once the cell shows them all. */
  readonly through?: number;
  /** A later rollback or rewind took back what this run did to the variables. */
  readonly undone?: boolean;
  readonly clearBeforeNext?: boolean;
  /** Its latest text went to progress bars above the last output, so the rest of that redrawing does too. */
  readonly redrawing?: boolean;
}

export interface Cell {
  readonly id: string;
  readonly type: CellType;
  readonly source: string;
  readonly outputs: readonly Output[];
  readonly count: number | null;
  readonly metadata: Json;
  readonly attachments?: Json;
  readonly run?: Run;
}

/** The last event of a session's log that the cells already show. */
export interface Cursor {
  readonly session: string;
  readonly incarnation?: string;
  readonly seq: number;
  /** The execution that started last; output between cells goes to its cell. */
  readonly latest?: string;
}

export interface Notebook {
  readonly id: string;
  readonly name: string;
  readonly cells: readonly Cell[];
  /** Cells that were taken out while under way. They go on hearing events, so that undo can bring them back whole. */
  readonly removed?: readonly Cell[];
  readonly metadata: Json;
  readonly minorVersion: number;
  readonly cursor: Cursor;
  /** The file that it was read from, and what that was understood as. */
  readonly origin?: { text: string; json: Json };
}

export function newCell(type: CellType = "code", source = "", id = randomId()): Cell {
  return { id, type, source, outputs: [], count: null, metadata: {} };
}

export const ownSession = (notebookId: string): string => `notebook-${notebookId}`.slice(0, 64);

export function newNotebook(id: string, session = ownSession(id)): Notebook {
  return {
    id,
    name: "Untitled",
    // Two tabs that open the same new notebook agree on its first cell.
    cells: [newCell("code", "", `first-${id}`.slice(0, 32))],
    metadata: {
      kernelspec: { display_name: "Python 3", language: "python", name: "python3" },
      language_info: { name: "python" },
    },
    minorVersion: 5,
    cursor: { session, seq: 0 },
  };
}

export const isActive = (cell: Cell): boolean => cell.run !== undefined && cell.run.phase !== "done";

/** In a cell's metadata, so that it outlasts clearing, copying and exporting the cell. */
const UNVETTED = "kernelgate_unvetted";

/** Someone else sent its code, and the session has not started it: it may be denied, or await approval. */
export const isUnvetted = ({ metadata, run }: Cell): boolean =>
  metadata[UNVETTED] === true || (run?.by !== undefined && run.done?.status === "denied");

export function markUnvetted(cell: Cell, unvetted: boolean): Cell {
  if (unvetted === UNVETTED in cell.metadata) return cell;
  const { [UNVETTED]: _, ...metadata } = cell.metadata;
  return { ...cell, metadata: unvetted ? { ...metadata, [UNVETTED]: true } : metadata };
}

/** Makes a change that may concern a run under way, wherever its cell is. */
export function includingRemoved(notebook: Notebook, change: (all: Notebook) => Notebook): Notebook {
  const { removed } = notebook;
  if (!removed?.some(isActive)) return change(notebook);
  const ids = new Set(removed.map((cell) => cell.id));
  const { cells, ...rest } = change({
    ...notebook,
    removed: undefined,
    cells: [...removed, ...notebook.cells],
  });
  return {
    ...rest,
    cells: cells.filter((cell) => !ids.has(cell.id)),
    removed: cells.filter((cell) => ids.has(cell.id)),
  };
}

export function withCell(notebook: Notebook, id: string, change: (cell: Cell) => Cell): Notebook {
  return { ...notebook, cells: notebook.cells.map((cell) => (cell.id === id ? change(cell) : cell)) };
}

export function promptRecord(output: Output): PromptRecord | undefined {
  const record = "data" in output ? (output.data[PROMPT_TYPE] as PromptRecord | undefined) : undefined;
  return typeof record?.question === "string" ? record : undefined;
}

// An execution's id names its notebook and cell. So a run finds its cell in another tab, and after a reload
// that came before the next save.
const executionPrefix = (notebook: Notebook): string => `${notebook.id.slice(0, 12)}_`;
const RANDOM_DIGITS = 10;

export const cellKey = (cell: Cell): string => cell.id.slice(0, 40);

export const newExecutionId = (notebook: Notebook, cell: Cell): string =>
  `${executionPrefix(notebook)}${randomId(RANDOM_DIGITS / 2)}_${cellKey(cell)}`;

/** The key of the cell that an execution came from, if it came from this notebook. */
export function cellKeyOf(notebook: Notebook, execution: string): string | undefined {
  const prefix = executionPrefix(notebook);
  return (execution.startsWith(prefix) && execution.slice(prefix.length + RANDOM_DIGITS + 1)) || undefined;
}
