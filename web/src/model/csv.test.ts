import { expect, test } from "vitest";
import { guessSeparator, readCsv } from "./csv";

test("quotes hide separators and line breaks", () => {
  expect(readCsv('a,b\r\n"1,\n""2""",\r\n\r\n5" disk,x', ",", 9)).toEqual([
    ["a", "b"],
    ['1,\n"2"', ""],
    ['5" disk', "x"],
  ]);
  expect(guessSeparator('"a,b,c";d\n1,5;2,5')).toBe(";");
});

test("a row that was cut off is left out", () => {
  expect(readCsv("a,b\n1,2\n3,4", ",", 9, true)).toHaveLength(2);
});

test("random tables come back as they were written, and random text keeps to the bound", () => {
  let seed = 1;
  const below = (limit: number): number => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed % limit;
  };
  const some = <Item>(most: number, make: () => Item): Item[] =>
    Array.from({ length: 1 + below(most) }, make);
  const noise = (most: number): string =>
    some(most, () => ['"', ",", "\n", "\r", "a", " ", ""][below(7)]).join("");
  for (let round = 0; round < 2000; round += 1) {
    const table = some(4, () => some(4, () => noise(5)));
    const text = table
      .map((row) => row.map((field) => `"${field.replaceAll('"', '""')}"`).join())
      .join("\r\n");
    expect(readCsv(text, ",", 9)).toEqual(table);
    expect(readCsv(noise(60), ",", 3).length).toBeLessThanOrEqual(3);
  }
});
