import type { Cell } from "./notebook";

export interface Heading {
  cell: string;
  level: number;
  text: string;
}

/** The headings of the Markdown cells, leaving out comments in fenced code. */
export function outline(cells: readonly Cell[]): Heading[] {
  return cells.flatMap((cell) => {
    if (cell.type !== "markdown") return [];
    const prose = cell.source.replace(/^(```|~~~)[\s\S]*?^\1/gm, "");
    return Array.from(prose.matchAll(/^(#{1,4}) +(.+)$/gm), ([, marks = "", text = ""]) => ({
      cell: cell.id,
      level: marks.length,
      text: text.replace(/[*`#]/g, "").trim(),
    }));
  });
}
