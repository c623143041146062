import { expect, test } from "vitest";
import { guessSeparator, readCsv } from "./csv";
import { Random } from "./random.testing";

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
  const { some, text: textOf } = new Random();
  const noise = (most: number): string => textOf(most, ['"', ",", "\n", "\r", "a", " ", ""]);
  for (let round = 0; round < 2000; round += 1) {
    const table = some(4, () => some(4, () => noise(5)));
    const text = table
      .map((row) => row.map((field) => `"${field.replaceAll('"', '""')}"`).join())
      .join("\r\n");
    expect(readCsv(text, ",", 9)).toEqual(table);
    expect(readCsv(noise(60), ",", 3).length).toBeLessThanOrEqual(3);
  }
});
