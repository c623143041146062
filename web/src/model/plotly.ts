import type { Json } from "../api/protocol";

export const PLOTLY_TYPE = "application/vnd.plotly.v1+json";
const LIBRARY =
  /^\s*<script[^>]*>\s*window\.PlotlyConfig[^<]*<\/script>\s*<script[^>]*>\s*\/\*\*\s*\* plotly\.js v/;

/**
 * For a client that it does not know, Plotly displays its whole library once, and each figure also as HTML.
 * The page needs neither. Gives nothing for the library.
 */
export function withoutPlotlyLibrary(data: Json): Json | undefined {
  const { "text/html": html, ...rest } = data;
  if (PLOTLY_TYPE in data) return rest;
  return typeof html === "string" && LIBRARY.test(html.slice(0, 2000)) ? undefined : data;
}
