// Reads the start of a CSV file, for a preview. Any text gives some table.
const SEPARATORS = [",", "\t", ";", "|"];

/** The one that the first line has most of, outside quotes. */
export function guessSeparator(text: string): string {
  const [header = ""] = text
    .slice(0, 65_536)
    .replace(/"[^"]*"/g, "")
    .split(/[\r\n]/, 1);
  const count = (separator: string): number => header.split(separator).length;
  return SEPARATORS.reduce((best, next) => (count(next) > count(best) ? next : best));
}

/** `isCut` says that the file goes on, so that its last row here may be only a part of one. */
export function readCsv(text: string, separator: string, maxRows: number, isCut = false): string[][] {
  const rows: string[][] = [];
  let row: string[] = [];
  let field = "";
  let state: "start" | "plain" | "quoted" = "start";
  for (let at = 0; at < text.length && rows.length < maxRows; at += 1) {
    const character = text[at];
    if (state === "quoted") {
      if (character !== '"') field += character;
      else if (text[at + 1] === '"') field += text[at++];
      else state = "plain";
    } else if (character === '"' && state === "start") state = "quoted";
    else if (character === separator) {
      row.push(field);
      [field, state] = ["", "start"];
    } else if (character === "\n" || character === "\r") {
      if (row.length || state !== "start") rows.push([...row, field]);
      [row, field, state] = [[], "", "start"];
    } else [field, state] = [field + character, "plain"];
  }
  if ((row.length || state !== "start") && !(isCut && rows.length)) rows.push([...row, field]);
  return rows;
}
