import { expect, it } from "vitest";
import { readNotebook, writeNotebook } from "./ipynb";
import { type Cell, type Notebook, newCell } from "./notebook";
import { cellState } from "./savedState";

const read = (content: string | Uint8Array, reading = {}) =>
  readNotebook(typeof content === "string" ? new TextEncoder().encode(content) : content, "id", "a", reading);
const file = (cells: unknown[], minor = 5): string =>
  JSON.stringify({ cells, metadata: {}, nbformat: 4, nbformat_minor: minor });
const raw = { cell_type: "raw", metadata: {}, source: ["é\n", "b"] };

it.each([
  ["", "it is empty"],
  ["print(1)", "not valid JSON"],
  [file([]).slice(0, -9), "not valid JSON"],
  ["<!DOCTYPE html>", "web page"],
  ['{\n<<<<<<< HEAD\n"cells": []', "Git merge"],
  [new Uint8Array([0xff, 0xfe, 0x7b, 0]), "not UTF-8"],
  ['{"cells": [NaN]}', "has NaN"],
  ["[]", "no “nbformat”"],
  ['{"nbformat": 3, "worksheets": []}', "format 3"],
  [file([raw, { cell_type: "sql" }]), 'cell 2 has the unknown type "sql"'],
  [file([{ cell_type: "code", source: 1 }]), "cell 1 has no source"],
  [file([{ cell_type: "code", source: "", outputs: [{ output_type: "pyout" }] }]), '"pyout"'],
])("says why file %# is not a notebook", (content, reason) => {
  expect(() => read(content)).toThrow(reason);
});

it("adds no cell ids to a format that has none", () => {
  const notebook = read(file([raw], 4));
  const cells = [...notebook.cells, newCell("raw", "é\nb")];
  expect(writeNotebook({ ...notebook, cells })).toBe(file([raw, raw], 4));
});

it("replaces ids that repeat or are not allowed", () => {
  const ids = read(file(["a", "a", "no good"].map((id) => ({ ...raw, id })))).cells.map((cell) => cell.id);
  expect(ids.join(" ")).toMatch(/^a [\w-]+ [\w-]+$/);
  expect(new Set(ids).size).toBe(3);
});

it("does not let a file choose the session that it runs in", () => {
  const kernelgate = { format: 1, cursor: { session: "production", seq: 0 } };
  const notebook = read(JSON.stringify({ cells: [], metadata: { kernelgate }, nbformat: 4 }));
  expect(notebook.cursor.session).toBe("notebook-id");
});

const ODD = `\ufeff{
\t"nbformat": 4,
\t"unknown": [1e2, "]\\\\"],
\t"cells": [
\t\t{
\t\t\t"source": [
\t\t\t\t"x = '\\u00e9'\\n",
\t\t\t\t"y"
\t\t\t],
\t\t\t"cell_type": "code",
\t\t\t"metadata": {
\t\t\t\t"n": 1234567890123456789
\t\t\t},
\t\t\t"outputs": [{"output_type": "display_data", "data": {"application/json": 1.0, "text/plain": "a\\nb"}}]
\t\t},
\t\t{"cell_type": "raw", "source": "2.50"}
\t],
\t"nbformat_minor": 4
}`.replaceAll("\n", "\r\n");

const changeFirst = (notebook: Notebook, change: Partial<Cell>): Notebook => ({
  ...notebook,
  cells: notebook.cells.map((cell, index) => (index ? cell : { ...cell, ...change })),
});

it("changes a file's text only where the notebook has changed", () => {
  const notebook = read(ODD);
  expect(writeNotebook(notebook)).toBe(ODD);
  expect(writeNotebook(changeFirst(notebook, { source: "x = 'é'\nz" }))).toBe(ODD.replace('"y"', '"z"'));
  const metadata = { ...notebook.cells[0]?.metadata, z: 1 };
  expect(writeNotebook(changeFirst(notebook, { metadata }))).toBe(
    ODD.replace("789\r", '789,\r\n\t\t\t\t"z": 1\r'),
  );
  const swapped = writeNotebook({ ...notebook, cells: [...notebook.cells].reverse() });
  expect(swapped.replaceAll(",", "").split("\r\n").sort()).toEqual(
    ODD.replaceAll(",", "").split("\r\n").sort(),
  );
});

it("knows the cells of a file with no ids again after another program has changed it", () => {
  const cells = (...sources: string[]) =>
    file(
      sources.map((source) => ({ ...raw, source })),
      4,
    );
  const before = read(cells("a", "b", "c")).cells;
  const after = read(cells("new", "a", "b edited", "c"), { known: before.map(cellState) }).cells;
  expect(after.slice(1).map((cell) => cell.id)).toEqual(before.map((cell) => cell.id));
  expect(new Set(after.map((cell) => cell.id)).size).toBe(4);
});
