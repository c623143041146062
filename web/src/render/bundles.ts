// Decides how each output is shown, and which outputs need the sandboxed frame.
import type { Json } from "../api/protocol";
import { joinLines } from "../model/ipynb";
import { type Cell, NOTE_TYPE, type Output } from "../model/notebook";
import { PLOTLY_TYPE } from "../model/plotly";
import { WIDGET_TYPE } from "../model/widgets";

export const SCRIPT_TYPE = "application/javascript";
const BOKEH_LOAD_TYPE = "application/vnd.bokehjs_load.v0+json";

const PREFERRED = [
  NOTE_TYPE,
  PLOTLY_TYPE,
  "text/html",
  "text/markdown",
  "text/latex",
  "image/svg+xml",
  "image/png",
  "image/jpeg",
  "image/gif",
  "image/webp",
  SCRIPT_TYPE,
  "application/json",
  "text/plain",
];

export const chooseType = (data: Json): string | undefined => PREFERRED.find((type) => type in data);
export const textOf = (data: Json, type: string): string => joinLines(data[type]) ?? "";

export type FramePart = { html: string } | { script: string } | { plotly: unknown } | { widget: string };

/** pandas' and polars' own style sheets only align cells, as the page's does. */
const TABLE_STYLES = /<style scoped>|<style>\s*\.dataframe > thead > tr,/;

/** Any other style sheet needs a document of its own. */
function needsFrame(html: string): boolean {
  return /<script[\s>]|<iframe[\s>]/i.test(html) || (/<style[\s>]/i.test(html) && !TABLE_STYLES.test(html));
}

function framePart(output: Output | undefined, evenIfStatic = false): FramePart | undefined {
  if (!output || !("data" in output) || WIDGET_TYPE in output.data) return undefined;
  const type = chooseType(output.data);
  if (type === PLOTLY_TYPE) return { plotly: output.data[type] };
  if (type === SCRIPT_TYPE) return { script: textOf(output.data, type) };
  const html = type === "text/html" ? textOf(output.data, type) : undefined;
  return html !== undefined && (evenIfStatic || needsFrame(html)) ? { html } : undefined;
}

export type Piece = { output: Output; frame?: undefined } | { output: Output; frame: FramePart[] };

/** A script shares a frame with the HTML just before it, which is where Bokeh and others draw. */
export function arrange(outputs: readonly Output[]): Piece[] {
  const pieces: Piece[] = [];
  for (const output of outputs) {
    const part = framePart(output);
    const target = part && "script" in part ? framePart(pieces.at(-1)?.output, true) : undefined;
    if (part && target && "html" in target) pieces.splice(-1, 1, { output, frame: [target, part] });
    else pieces.push(part ? { output, frame: [part] } : { output });
  }
  return pieces;
}

/** Bokeh loads its library in one cell and draws in others, so each of its frames needs that script again. */
export function libraryFor(output: Output, cells: readonly Cell[]): FramePart[] {
  if (!("data" in output) || !("application/vnd.bokehjs_exec.v0+json" in output.data)) return [];
  const loader = cells
    .flatMap((cell) => cell.outputs)
    .findLast((other) => "data" in other && BOKEH_LOAD_TYPE in other.data);
  return loader && "data" in loader ? [{ script: textOf(loader.data, BOKEH_LOAD_TYPE) }] : [];
}
