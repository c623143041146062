// Reading and writing nbformat 4. The server's copy is the same format, with the page's own state under
// `kernelgate` keys in the metadata; a file for other programs has none of that.
import { isObject, type Json, randomId } from "../api/protocol";
import {
  type Cell,
  type CellType,
  type Cursor,
  type Notebook,
  newNotebook,
  type Output,
  type Run,
} from "./notebook";
import { emptyTerminal, replayText, terminalText, write } from "./terminal";

const STATE_FORMAT = 1;
const CELL_ID = /^[A-Za-z0-9_-]{1,64}$/;
const CELL_TYPES: readonly unknown[] = ["code", "markdown", "raw"] satisfies CellType[];

/** `file` is for people and other programs; `stored` is the server's copy. */
export type Form = "file" | "stored";

interface StoredState {
  format: number;
  cursor: Cursor;
  save: string;
}

export class NotANotebook extends Error {}

function fail(reason: string): never {
  throw new NotANotebook(reason);
}

/** nbformat allows any text as one string or as a list of lines. */
export function joinLines(value: unknown): string | undefined {
  if (typeof value === "string") return value;
  return Array.isArray(value) && value.every((line) => typeof line === "string") ? value.join("") : undefined;
}

const splitLines = (text: string): string[] => text.match(/[^\r\n]*(?:\r\n?|\n|$)/g)?.filter(Boolean) ?? [];
const readCount = (value: unknown): number | null => (Number.isInteger(value) ? (value as number) : null);

function splitState<State>(value: unknown, form: Form): [Json, State | undefined] {
  const { kernelgate, ...metadata } = isObject(value) ? value : ({} as Json);
  return [metadata, form === "stored" ? (kernelgate as State | undefined) : undefined];
}

function readOutput(value: unknown, place: string, form: Form): Output {
  if (!isObject(value)) fail(`${place} has an output that is not an object`);
  const { output_type } = value;
  if (output_type === "stream") {
    const original = joinLines(value.text) ?? fail(`${place} has a stream output with no text`);
    return {
      output_type,
      name: String(value.name ?? "stdout"),
      terminal: write(emptyTerminal, original),
      original,
    };
  }
  if (output_type === "error") {
    const traceback = Array.isArray(value.traceback) ? value.traceback.map(String) : [];
    return { output_type, ename: String(value.ename ?? ""), evalue: String(value.evalue ?? ""), traceback };
  }
  if (output_type !== "display_data" && output_type !== "execute_result") {
    fail(`${place} has an output of the unknown type ${JSON.stringify(output_type)}`);
  }
  if (!isObject(value.data)) fail(`${place} has an output with no data`);
  const [metadata, state] = splitState<{ displayId: string }>(value.metadata, form);
  const execution_count = readCount(value.execution_count);
  return { output_type, data: value.data, metadata, execution_count, displayId: state?.displayId };
}

function readCell(value: unknown, index: number, taken: Set<string>, form: Form): Cell {
  const place = `cell ${index + 1}`;
  if (!isObject(value)) fail(`${place} is not an object`);
  if (!CELL_TYPES.includes(value.cell_type))
    fail(`${place} has the unknown type ${JSON.stringify(value.cell_type)}`);
  const source = joinLines(value.source) ?? fail(`${place} has no source text`);
  const outputs = value.outputs ?? [];
  if (!Array.isArray(outputs)) fail(`the outputs of ${place} are not a list`);
  const [metadata, state] = splitState<{ run?: Run; id?: string }>(value.metadata, form);
  const given = state?.id ?? value.id;
  const id = typeof given === "string" && CELL_ID.test(given) && !taken.has(given) ? given : randomId();
  taken.add(id);
  return {
    id,
    type: value.cell_type as CellType,
    source,
    outputs: outputs.map((output) => readOutput(output, place, form)),
    count: readCount(value.execution_count),
    metadata,
    attachments: isObject(value.attachments) ? value.attachments : undefined,
    run: state?.run,
  };
}

function parse(text: string): unknown {
  if (!text.trim()) fail("it is empty");
  try {
    return JSON.parse(text);
  } catch (error) {
    if (/^<{7} /m.test(text)) fail("it has the markers of an unfinished Git merge");
    if (text.trimStart().startsWith("<")) fail("it is a web page; download the raw file instead");
    if (/[:,[]\s*(NaN|-?Infinity)\s*[,\]}]/.test(text))
      fail("it has NaN or Infinity, which JSON does not allow");
    if (text.includes("\0")) fail("it is not UTF-8 text");
    return fail(`it is not valid JSON (${(error as Error).message})`);
  }
}

/** Throws NotANotebook with the reason. `save` tells which save wrote a stored copy. */
export function readNotebook(
  text: string,
  id: string,
  name: string,
  form: Form,
): Notebook & { save?: string } {
  const file = parse(text);
  if (!isObject(file) || typeof file.nbformat !== "number")
    fail("it is JSON, but has no “nbformat” version number");
  if (file.nbformat !== 4) {
    const advice = file.nbformat < 4 ? "; upgrade it with “jupyter nbconvert --to notebook”" : "";
    fail(`it is in notebook format ${file.nbformat}, and only format 4 can be read${advice}`);
  }
  if (!Array.isArray(file.cells)) fail("it has no list of cells");
  const [metadata, state] = splitState<StoredState>(file.metadata, form);
  if (state && state.format !== STATE_FORMAT) fail("it was saved by a newer kernelgate");
  const blank = newNotebook(id);
  const taken = new Set<string>();
  const cells = file.cells.map((cell, index) => readCell(cell, index, taken, form));
  return {
    id,
    name,
    cells: cells.length ? cells : blank.cells,
    metadata,
    minorVersion: readCount(file.nbformat_minor) ?? 0,
    cursor: state?.cursor ?? blank.cursor,
    save: state?.save,
  };
}

function writeOutput(output: Output, form: Form): Json {
  if (output.output_type === "error") return { ...output };
  if (output.output_type === "stream") {
    const { terminal, original, name, output_type } = output;
    const text =
      form === "file" ? splitLines(original ?? terminalText(terminal)) : (original ?? replayText(terminal));
    return { name, output_type, text };
  }
  const { data, displayId, output_type } = output;
  const metadata =
    form === "stored" && displayId ? { ...output.metadata, kernelgate: { displayId } } : output.metadata;
  const count = output_type === "execute_result" ? { execution_count: output.execution_count ?? null } : {};
  return { data, ...count, metadata, output_type };
}

function writeCell(cell: Cell, hasIds: boolean, form: Form): Json {
  const isCode = cell.type === "code";
  const state = {
    run: cell.run?.phase === "unsent" ? undefined : cell.run,
    id: hasIds ? undefined : cell.id,
  };
  // In Jupyter's order of keys, so that a file in Git changes only where its content did.
  return {
    attachments: isCode ? undefined : cell.attachments,
    cell_type: cell.type,
    execution_count: isCode ? cell.count : undefined,
    id: hasIds ? cell.id : undefined,
    metadata: form === "stored" ? { ...cell.metadata, kernelgate: state } : cell.metadata,
    outputs: isCode ? cell.outputs.map((output) => writeOutput(output, form)) : undefined,
    source: form === "file" ? splitLines(cell.source) : cell.source,
  };
}

export function writeNotebook(notebook: Notebook, form: Form, save = ""): string {
  const state: StoredState = { format: STATE_FORMAT, cursor: notebook.cursor, save };
  const file = {
    cells: notebook.cells.map((cell) => writeCell(cell, notebook.minorVersion >= 5, form)),
    metadata: form === "stored" ? { ...notebook.metadata, kernelgate: state } : notebook.metadata,
    nbformat: 4,
    nbformat_minor: notebook.minorVersion,
  };
  return form === "file" ? `${JSON.stringify(file, null, 1)}\n` : JSON.stringify(file);
}

/** Decodes a file from disk. Wrong bytes are refused, since replacing them would change the user's text. */
export function readFile(bytes: ArrayBuffer, id: string, fileName: string): Notebook {
  let text: string;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    fail("it is not UTF-8 text");
  }
  return readNotebook(text, id, fileName.replace(/\.ipynb$/i, "").slice(0, 200) || "Untitled", "file");
}
