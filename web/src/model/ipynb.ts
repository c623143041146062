// Reading and writing nbformat 4. A notebook that was read from a file is written by changing that file's text.
import { isObject, type Json } from "../api/protocol";
import { patchText } from "./jsonText";
import {
  type Cell,
  type CellType,
  type Cursor,
  isActive,
  type Notebook,
  newNotebook,
  type Output,
  type Run,
} from "./notebook";
import { type CellState, hashOf, matchIds } from "./savedState";
import { emptyTerminal, replayText, terminalText, write } from "./terminal";

const CELL_ID = /^[A-Za-z0-9_-]{1,64}$/;
const CELL_TYPES: readonly unknown[] = ["code", "markdown", "raw"] satisfies CellType[];
/** Jupyter writes these as lists of lines. */
const LINED_TYPE = /^(text\/|image\/svg\+xml$|application\/javascript$)/;

export interface Reading {
  /** The cells as they were last known, whose ids a file with none can have again. */
  known?: readonly CellState[];
  /** The notebook's session, as the gateway has it. */
  session?: string;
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

/** Release 0.1 kept the page's state under `kernelgate` keys in the metadata. */
function splitState<State>(value: unknown, hasState: boolean): [Json, State | undefined] {
  const { kernelgate, ...metadata } = isObject(value) ? value : ({} as Json);
  return [metadata, hasState ? (kernelgate as State | undefined) : undefined];
}

function readOutput(value: unknown, place: string, hasState: boolean): Output {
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
  const [metadata, state] = splitState<{ displayId: string }>(value.metadata, hasState);
  const execution_count = readCount(value.execution_count);
  return { output_type, data: value.data, metadata, execution_count, displayId: state?.displayId };
}

function readCell(value: unknown, index: number, hasState: boolean): Cell {
  const place = `cell ${index + 1}`;
  if (!isObject(value)) fail(`${place} is not an object`);
  if (!CELL_TYPES.includes(value.cell_type))
    fail(`${place} has the unknown type ${JSON.stringify(value.cell_type)}`);
  const source = joinLines(value.source) ?? fail(`${place} has no source text`);
  const outputs = value.outputs ?? [];
  if (!Array.isArray(outputs)) fail(`the outputs of ${place} are not a list`);
  const [metadata, state] = splitState<{ run?: Run; id?: string }>(value.metadata, hasState);
  const given = state?.id ?? value.id;
  return {
    id: typeof given === "string" && CELL_ID.test(given) ? given : "",
    type: value.cell_type as CellType,
    source,
    outputs: outputs.map((output) => readOutput(output, place, hasState)),
    count: readCount(value.execution_count),
    metadata,
    attachments: isObject(value.attachments) ? value.attachments : undefined,
    run: state?.run,
  };
}

function parse(text: string): unknown {
  if (!text.trim()) fail("it is empty");
  try {
    return JSON.parse(text.replace(/^\ufeff/, ""));
  } catch (error) {
    if (/^<{7} /m.test(text)) fail("it has the markers of an unfinished Git merge");
    if (text.trimStart().startsWith("<")) fail("it is a web page; download the raw file instead");
    if (/[:,[]\s*(NaN|-?Infinity)\s*[,\]}]/.test(text))
      fail("it has NaN or Infinity, which JSON does not allow");
    if (text.includes("\0")) fail("it is not UTF-8 text");
    return fail(`it is not valid JSON (${(error as Error).message})`);
  }
}

/** Each reading of one file gives a cell the same id, so that tabs and drafts agree. */
function giveIds(cells: Cell[], known: readonly CellState[]): Cell[] {
  const firsts = new Map(cells.map((cell, index) => [cell.id, index] as const).reverse());
  const lacksId = (cell: Cell, index: number): boolean => !cell.id || firsts.get(cell.id) !== index;
  const sources = cells.filter(lacksId).map((cell) => cell.source);
  const matched = matchIds(
    sources,
    known.filter(({ id }) => !firsts.has(id)),
  );
  const taken = new Set([...firsts.keys(), ...matched]);
  return cells.map((cell, index) => {
    if (!lacksId(cell, index)) return cell;
    let id = matched.shift();
    for (let turn = 0; !id; turn++) {
      const made = `${index}-${turn}-${(hashOf(cell.source) >>> 0).toString(16)}`;
      if (!taken.has(made)) id = made;
    }
    return { ...cell, id };
  });
}

/** Wrong bytes are refused, since replacing them would change the user's text. */
function decode(bytes: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return fail("it is not UTF-8 text");
  }
}

/** Throws NotANotebook with the reason. */
export function readNotebook(bytes: Uint8Array, id: string, name: string, reading: Reading = {}): Notebook {
  const text = decode(bytes);
  const file = parse(text);
  if (!isObject(file) || typeof file.nbformat !== "number")
    fail("it is JSON, but has no “nbformat” version number");
  if (file.nbformat !== 4) {
    const advice = file.nbformat < 4 ? "; upgrade it with “jupyter nbconvert --to notebook”" : "";
    fail(`it is in notebook format ${file.nbformat}, and only format 4 can be read${advice}`);
  }
  if (!Array.isArray(file.cells)) fail("it has no list of cells");
  const [metadata, state] = splitState<{ cursor?: Cursor }>(file.metadata, true);
  // A file from elsewhere must not choose the session that it runs in.
  const cursor = reading.session && state?.cursor?.session === reading.session ? state.cursor : undefined;
  const blank = newNotebook(id, reading.session);
  const cells = giveIds(
    file.cells.map((cell, index) => readCell(cell, index, !!cursor)),
    reading.known ?? [],
  );
  const notebook = {
    id,
    name,
    cells: cells.length ? cells : blank.cells,
    metadata,
    minorVersion: readCount(file.nbformat_minor) ?? 0,
    cursor: cursor ?? blank.cursor,
  };
  // What release 0.1 stored is one long line, so it is written anew once it changes.
  return state?.cursor ? notebook : { ...notebook, origin: { text, json: toJson(notebook) } };
}

/** The language of a notebook that is not in Python. */
export function foreignLanguage({ metadata }: Notebook): string | undefined {
  const [kernel, info] = [metadata.kernelspec, metadata.language_info].map((part) =>
    isObject(part) ? part : {},
  );
  const language = kernel?.language ?? info?.name;
  return typeof language === "string" && !/^i?python/i.test(language) ? language : undefined;
}

/** What has not changed is the same object at each save, which makes comparing it quick. */
const written = new WeakMap<Output, Json>();
const cellIds = new WeakMap<object, string>();

function writeBundle(data: Json): Json {
  const lined = ([type, value]: [string, unknown]): [string, unknown] => [
    type,
    typeof value === "string" && LINED_TYPE.test(type) ? splitLines(value) : value,
  ];
  return Object.fromEntries(
    Object.entries(data)
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(lined),
  );
}

function writeOutput(output: Output, goesOn: boolean): Json {
  if (output.output_type === "error") {
    const { ename, evalue, output_type, traceback } = output;
    return { ename, evalue, output_type, traceback };
  }
  if (output.output_type === "stream") {
    const { terminal, original, name, output_type } = output;
    return {
      name,
      output_type,
      text: splitLines(original ?? (goesOn ? replayText : terminalText)(terminal)),
    };
  }
  const { data, metadata, output_type } = output;
  const count = output_type === "execute_result" ? { execution_count: output.execution_count ?? null } : {};
  return { data: writeBundle(data), ...count, metadata, output_type };
}

function writeOutputs(cell: Cell): Json[] {
  return cell.outputs.map((output) => {
    const json = written.get(output) ?? writeOutput(output, isActive(cell));
    if (!isActive(cell)) written.set(output, json);
    return json;
  });
}

function writeCell(cell: Cell, hasIds: boolean): Json {
  const isCode = cell.type === "code";
  // In Jupyter's order of keys, so that its next save changes nothing.
  const json = {
    attachments: isCode ? undefined : cell.attachments,
    cell_type: cell.type,
    execution_count: isCode ? cell.count : undefined,
    id: hasIds ? cell.id : undefined,
    metadata: cell.metadata,
    outputs: isCode ? writeOutputs(cell) : undefined,
    source: splitLines(cell.source),
  };
  cellIds.set(json, cell.id);
  return json;
}

function toJson({ cells, metadata, minorVersion }: Notebook): Json {
  return {
    cells: cells.map((cell) => writeCell(cell, minorVersion >= 5)),
    metadata,
    nbformat: 4,
    nbformat_minor: minorVersion,
  };
}

export function writeNotebook(notebook: Notebook): string {
  const [json, { origin }] = [toJson(notebook), notebook];
  if (!origin) return `${JSON.stringify(json, null, 1)}\n`;
  return patchText(origin.text, origin.json, json, (item) => (isObject(item) && cellIds.get(item)) || item);
}
