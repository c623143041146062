import { describe, expect, it } from "vitest";
import { BLOCK_LINES, emptyTerminal, replayText, terminalText, write } from "./terminal";

const shown = (...pieces: string[]): string => terminalText(pieces.reduce(write, emptyTerminal));

const CASES = [
  ["a bar redraws its line", "10%\r50%\r100%\n", "100%\n"],
  ["a shorter line covers only its own length", "abcdef\rXY", "XYcdef"],
  ["CRLF is one line break", "a\r\nb\r\n", "a\nb\n"],
  ["backspaces move back, as Keras uses them", "1/9\b\b\b2/9", "2/9"],
  ["a line can be erased", "long text\r\x1b[2Kok", "ok"],
  ["nested bars move up", "outer 0\ninner 0\x1b[A\router 1\n\rinner 1", "outer 1\ninner 1"],
  ["colours pass through", "\x1b[31mred\x1b[0m", "\x1b[31mred\x1b[0m"],
];

describe.each(CASES)("%s", (_name, input, expected) => {
  it("wherever the text is cut", () => {
    for (let cut = 0; cut <= input.length; cut++)
      expect(shown(input.slice(0, cut), input.slice(cut))).toBe(expected);
  });
});

it("goes on redrawing a bar that was saved half-way", () => {
  expect(shown(replayText(write(emptyTerminal, "10%\r")), "99%")).toBe("99%");
});

it("seals old lines into blocks without changing the text", () => {
  const text = Array.from({ length: 1000 }, (_, index) => `${index}\n`).join("");
  const terminal = write(emptyTerminal, text);
  expect(terminal.lines.length).toBeLessThan(2 * BLOCK_LINES);
  expect(terminalText(terminal)).toBe(text);
  expect(write(terminal, "more").blocks).toBe(terminal.blocks);
});
