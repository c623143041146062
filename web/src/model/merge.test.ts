import { expect, it } from "vitest";
import { mergeCells } from "./merge";
import { type Cell, newCell } from "./notebook";
import { Random } from "./random.testing";

/** "a b2" is cell a with the source "a", then cell b with the source "b2". */
const cells = (text: string): Cell[] => text.split(" ").map((word) => newCell("code", word, word[0]));

it.each([
  ["edits to different cells", "a b", "a1 b", "a b2", "a1 b2"],
  ["the same edit twice", "a", "a1", "a1", "a1"],
  ["a clash keeps both, mine first", "a b", "a1 b", "a2 b", "a1 a2 b"],
  ["insertions keep their places", "a b", "x a b", "a y b", "x a y b"],
  ["deletions on either side", "a b c", "b c", "a b", "b"],
  ["an edit outweighs a deletion", "a b c", "a b1 c", "a c", "a b1 c"],
  ["their move with my edit", "a b c", "a1 b c", "c a b", "c a1 b"],
  ["my move with their insertion", "a b c", "c a b", "a x b c", "c a x b"],
])("%s", (_name, base, mine, theirs, expected) => {
  const merged = mergeCells(cells(base), cells(mine), cells(theirs));
  expect(merged.cells.map((cell) => cell.source).join(" ")).toBe(expected);
});

it("never drops text that either side wrote, and never repeats an id", () => {
  const { below } = new Random();
  const base = cells("a b c d e");
  const change = (side: string): Cell[] => {
    const changed = [...base];
    for (let step = 0; step < 4; step++) {
      const [taken] = changed.splice(below(changed.length), 1) as [Cell];
      const text = `${side}${step}`;
      const fates = [[], [taken], [{ ...taken, source: text }], [taken, newCell("code", text)]];
      changed.splice(below(changed.length + 1), 0, ...(fates[below(4)] as Cell[]));
    }
    return changed;
  };
  for (let round = 0; round < 500; round++) {
    const [mine, theirs] = [change("mine"), change("theirs")];
    const merged = mergeCells(base, mine, theirs).cells;
    const written = [...mine, ...theirs].map((cell) => cell.source).filter((source) => source.length > 1);
    expect(merged.map((cell) => cell.source)).toEqual(expect.arrayContaining(written));
    expect(new Set(merged.map((cell) => cell.id)).size).toBe(merged.length);
  }
});

it.each([
  ["different lines", "a\nb", "a1\nb", "a\nb2", false, ["a1\nb2"]],
  ["one line", "a b", "a1 b", "a b2", false, ["a1 b", "a b2"]],
  ["one line, while both type", "a b", "a1 b", "a b2", true, ["a1 b2"]],
  ["one place, while both type", "a", "a1", "a2", true, ["a21"]],
  ["one character, while both type", "😀", "😁", "😂", true, ["😂😁"]],
])("merges edits to %s", (_name, base, mine, theirs, live, expected) => {
  const [from, own, other] = [base, mine, theirs].map((source) => [newCell("code", source, "c")]) as [
    Cell[],
    Cell[],
    Cell[],
  ];
  expect(mergeCells(from, own, other, live).cells.map((cell) => cell.source)).toEqual(expected);
});
