import { expect, test } from "vitest";
import { decodeText, encodeText } from "./textFile";

test.each(["", "a\nb", "\uFEFFa\r\nb\r\n", "a\r\nb\nc\r", "a\r\r\n"])(
  "%j is written back as it was",
  (whole) => {
    const bytes = new TextEncoder().encode(whole);
    const read = decodeText(bytes);
    expect(read && encodeText(read.text, read.format)).toEqual(bytes);
  },
);

test("other encodings and binary files are not text", () => {
  expect(decodeText(Uint8Array.of(0x63, 0xe9))).toBeUndefined();
  expect(decodeText(Uint8Array.of(0x63, 0))).toBeUndefined();
});
