import { expect, it } from "vitest";
import { readFile, writeNotebook } from "./ipynb";

const read = (content: string | Uint8Array) =>
  readFile(
    new Uint8Array(typeof content === "string" ? new TextEncoder().encode(content) : content).buffer,
    "id",
    "a.ipynb",
  );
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
  expect(JSON.parse(writeNotebook(read(file([raw], 4)), "file"))).toEqual(JSON.parse(file([raw], 4)));
});

it("replaces ids that repeat or are not allowed", () => {
  const ids = read(file(["a", "a", "no good"].map((id) => ({ ...raw, id })))).cells.map((cell) => cell.id);
  expect(ids.join(" ")).toMatch(/^a \w{12} \w{12}$/);
});

it("does not let a file choose the session that it runs in", () => {
  const kernelgate = { format: 1, cursor: { session: "production", seq: 0 } };
  const notebook = read(JSON.stringify({ cells: [], metadata: { kernelgate }, nbformat: 4 }));
  expect(notebook.cursor.session).toBe("notebook-id");
});
