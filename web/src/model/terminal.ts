// Printed text as a terminal would leave it: carriage returns, backspaces and the moves of progress bars.
// Old lines are sealed into blocks, so that more output costs only its own size, to add and to draw.

import { styleAfter } from "./styles";

export const BLOCK_LINES = 200;
/** The cursor can move up this far. */
const REACH_LINES = 50;

export interface Terminal {
  /** Each has BLOCK_LINES lines, every one ending in a newline. */
  readonly blocks: readonly string[];
  /** For each block, the colour codes still in force at its end. */
  readonly styles: readonly string[];
  readonly lines: readonly string[];
  readonly row: number;
  readonly column: number;
  /** The start of an escape sequence whose end has not come yet. */
  readonly partial: string;
}

export const emptyTerminal: Terminal = {
  blocks: [],
  styles: [],
  lines: [""],
  row: 0,
  column: 0,
  partial: "",
};

const CONTROL = /\r?\n|\r|\x08|\x1b\[(\d*)([AK])/g;
const PARTIAL_ESCAPE = /\x1b(\[[\d;?]*)?$/;

/** The lines with plain text added at their end, where that is all that writing it does. A flood is of this kind. */
function appendPlain({ lines, row, column }: Terminal, text: string): string[] | undefined {
  const last = lines.at(-1) ?? "";
  const atEnd = row === lines.length - 1 && column >= last.length;
  if (!atEnd || ["\r", "\b", "\x1b"].some((control) => text.includes(control))) return undefined;
  return lines.slice(0, -1).concat((last + text).split("\n"));
}

export function write(terminal: Terminal, input: string): Terminal {
  const whole = terminal.partial + input;
  const partial = PARTIAL_ESCAPE.exec(whole.slice(-32))?.[0] ?? "";
  const text = whole.slice(0, whole.length - partial.length);
  const appended = appendPlain(terminal, text);
  if (appended)
    return seal({
      ...terminal,
      lines: appended,
      row: appended.length - 1,
      column: appended.at(-1)?.length ?? 0,
      partial,
    });
  const lines = [...terminal.lines];
  let { row, column } = terminal;

  const print = (piece: string): void => {
    if (!piece) return;
    const line = lines[row] ?? "";
    if (column >= line.length) lines[row] = line + piece;
    // Colour codes have no width, so columns mean nothing in a line that has them.
    else if (line.includes("\x1b") || piece.includes("\x1b")) lines[row] = line.slice(0, column) + piece;
    else lines[row] = line.slice(0, column) + piece + line.slice(column + piece.length);
    column = Math.min(column, line.length) + piece.length;
  };

  let start = 0;
  for (const match of text.matchAll(CONTROL)) {
    print(text.slice(start, match.index));
    start = match.index + match[0].length;
    if (match[0].endsWith("\n")) {
      row += 1;
      column = 0;
      if (row === lines.length) lines.push("");
    } else if (match[0] === "\r") column = 0;
    else if (match[0] === "\b") column = Math.max(0, column - 1);
    else if (match[2] === "A") row = Math.max(0, row - Number(match[1] || 1));
    else lines[row] = match[1] === "2" ? "" : (lines[row] ?? "").slice(0, column);
  }
  print(text.slice(start));
  return seal({ ...terminal, lines, row, column, partial });
}

function seal(terminal: Terminal): Terminal {
  const { lines, row, column, partial } = terminal;
  const sealed: string[] = [];
  let first = 0;
  for (; row - first >= BLOCK_LINES + REACH_LINES; first += BLOCK_LINES) {
    sealed.push(`${lines.slice(first, first + BLOCK_LINES).join("\n")}\n`);
  }
  const blocks = sealed.length ? [...terminal.blocks, ...sealed] : terminal.blocks;
  const styles = sealed.length ? [...terminal.styles] : (terminal.styles as string[]);
  for (const block of sealed) styles.push(styleAfter((styles.at(-1) ?? "") + block));
  return { blocks, styles, lines: lines.slice(first), row: row - first, column, partial };
}

/** Whether the text goes on drawing in lines that are there already, as progress bars do. */
export function redraws({ lines, row }: Terminal, text: string): boolean {
  return /^(\n*\r(?!\n)|\n+$|\x1b\[\d*A)/.test(text) && lines.slice(row).some(Boolean);
}

export const terminalIsEmpty = ({ blocks, lines }: Terminal): boolean =>
  !blocks.length && !lines.some(Boolean);

export const terminalText = (terminal: Terminal): string =>
  terminal.blocks.join("") + terminal.lines.join("\n");

/** Text that, written to an empty terminal, also leaves the cursor where a progress bar expects it. */
export function replayText(terminal: Terminal): string {
  const up = terminal.lines.length - 1 - terminal.row;
  const home = terminal.column === 0 && terminal.lines.at(-1) ? "\r" : "";
  return terminalText(terminal) + home + (up ? `\x1b[${up}A` : "") + terminal.partial;
}
