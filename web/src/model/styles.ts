// Long text is drawn in pieces, and a colour that one piece sets must reach the next.

const CODES = /\x1b\[([\d;]*)m/g;
/** The codes that end bold and faint, italic, underline, blinking, reversal, hiding and striking out. */
const ENDS: Record<number, number[]> = { 22: [1, 2], 23: [3], 24: [4], 25: [5], 27: [7], 28: [8], 29: [9] };

/** One escape sequence that sets what is still in force at the end of the text. */
export function styleAfter(text: string): string {
  const inForce = new Map<string | number, string>();
  for (const [, list = ""] of text.matchAll(CODES)) {
    const codes = list.split(";").map(Number);
    for (let at = 0; at < codes.length; at++) {
      const code = codes[at] as number;
      const layer = { 3: "ink", 9: "ink", 4: "paper", 10: "paper" }[Math.floor(code / 10)];
      const length = layer && code % 10 === 8 ? (codes[at + 1] === 5 ? 3 : 5) : 1;
      if (code === 0) inForce.clear();
      else if (layer || code < 10) inForce.set(layer ?? code, codes.slice(at, at + length).join(";"));
      else for (const ended of ENDS[code] ?? []) inForce.delete(ended);
      at += length - 1;
    }
  }
  return inForce.size ? `\x1b[${[...inForce.values()].join(";")}m` : "";
}
