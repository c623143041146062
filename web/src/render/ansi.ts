import Anser from "anser";
import { escapeHtml } from "../editor/highlight";

/** Operating-system commands, such as links and window titles, and the selection of character sets. */
const UNSHOWN = /\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)|\x1b[()][A-Z0-9]/g;
const NAMED = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];

function paletteColour(index: number): string {
  if (index >= 232)
    return `rgb(${Array(3)
      .fill(8 + (index - 232) * 10)
      .join()})`;
  const level = (place: number): number => {
    const step = Math.floor((index - 16) / place) % 6;
    return step && 55 + step * 40;
  };
  return `rgb(${level(36)},${level(6)},${level(1)})`;
}

function colour(name: string | null, exact: string | null): string | undefined {
  if (!name) return undefined;
  if (name === "ansi-truecolor") return `rgb(${exact})`;
  if (name.startsWith("ansi-palette-")) return paletteColour(Number(name.slice(13)));
  const base = NAMED.find((candidate) => name.endsWith(candidate));
  return base && `var(--ansi-${base})`;
}

function span(part: Anser.AnserJsonEntry): string {
  const [ink, paper] = [colour(part.fg, part.fg_truecolor), colour(part.bg, part.bg_truecolor)];
  const classes = [
    ink && "ansi-ink",
    paper && "ansi-paper",
    ...part.decorations.map((name) => `ansi-${name}`),
  ];
  const names = classes.filter(Boolean).join(" ");
  const style = `${ink ? `--ink:${ink};` : ""}${paper ? `--paper:${paper}` : ""}`;
  const text = escapeHtml(part.content);
  return names ? `<span class="${names}" style="${escapeHtml(style)}">${text}</span>` : text;
}

/** The style sheet adjusts each colour's lightness, so that any of them reads well in both themes. */
export function ansiToHtml(text: string): string {
  if (!text.includes("\x1b")) return escapeHtml(text);
  return Anser.ansiToJson(text.replace(UNSHOWN, ""), { use_classes: true, remove_empty: true })
    .map(span)
    .join("");
}

export const stripAnsi = (text: string): string => Anser.ansiToText(text.replace(UNSHOWN, ""));
