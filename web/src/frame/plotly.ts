// Draws Plotly's figures in the page's theme, and its maps with no other host.
import { feature } from "topojson-client";
import { isObject, type Json } from "../api/protocol";
import type { Theme } from "./messages";
import { ask, loadLibrary } from "./page";

export interface Figure {
  data?: Json[];
  layout?: Json;
  frames?: unknown;
  config?: object;
}

declare const Plotly: { newPlot(element: HTMLElement, figure: Figure): Promise<unknown> };
declare const PlotlyGeoAssets: { topojson: Json };

const drawn = new Map<HTMLElement, Figure>();
let theme: Theme | undefined;
/** The policy has refused a request, so a map's tiles will not come. */
let lacksTiles = false;

function merged(base: unknown, over: Json): Json {
  const result = { ...(isObject(base) ? base : {}) };
  for (const [key, value] of Object.entries(over))
    result[key] = isObject(value) ? merged(result[key], value) : value;
  return result;
}

/** Only the template changes, so the colours that the figure itself sets stay. */
function darkened(layout: Json, { colours }: Theme): Json {
  if (layout.paper_bgcolor || layout.plot_bgcolor) return layout;
  const [page, well, line, text] = ["--page", "--well", "--line-strong", "--text"].map(
    (name) => colours[name],
  );
  const axis = { gridcolor: line, linecolor: line, zerolinecolor: line, tickcolor: line };
  const wall = { ...axis, backgroundcolor: well };
  const cells = { fill: { color: well }, line: { color: line } };
  const dark = {
    paper_bgcolor: page,
    plot_bgcolor: well,
    font: { color: text },
    xaxis: axis,
    yaxis: axis,
    scene: { xaxis: wall, yaxis: wall, zaxis: wall },
    polar: { bgcolor: well, angularaxis: axis, radialaxis: axis },
    ternary: { bgcolor: well, aaxis: axis, baxis: axis, caxis: axis },
    geo: { bgcolor: page, lakecolor: page, landcolor: well, subunitcolor: line, coastlinecolor: line },
    annotationdefaults: { arrowcolor: text },
    shapedefaults: { line: { color: text } },
  };
  return merged(layout, { template: { layout: dark, data: { table: [{ cells, header: cells }] } } });
}

/** The layouts of the subplots of one kind, by name, if some trace draws on them. */
function subplots({ data = [], layout = {} }: Figure, traces: RegExp, key: string, first: string) {
  const names = data.filter(({ type }) => traces.test(`${type}`)).map((trace) => `${trace[key] ?? first}`);
  return [...new Set(names)].map((name) => [name, merged(layout[name], {})] as const);
}

const tileMaps = (figure: Figure) => subplots(figure, /^(scatter|choropleth|density)map$/, "subplot", "map");

async function outlines(scope: unknown, resolution: unknown) {
  const size = `${Number(resolution) === 50 ? 50 : 110}m`;
  const name = `${String(scope ?? "world").replaceAll(" ", "-")}_${size}`;
  // The world's outlines have every region's, which serves for a scope that has no file of its own.
  const text = await ask<string>({ asset: name }).catch(() => ask<string>({ asset: `world_${size}` }));
  return { name, topology: JSON.parse(text) };
}

async function styleWithoutTiles(): Promise<Json> {
  const { topology } = await outlines("world", 110);
  const colour = (name: string) => theme?.colours[name];
  return {
    version: 8,
    sources: { countries: { type: "geojson", data: feature(topology, topology.objects.countries) } },
    layers: [
      { id: "sea", type: "background", paint: { "background-color": colour("--accent-wash") } },
      { id: "land", type: "fill", source: "countries", paint: { "fill-color": colour("--page") } },
      { id: "borders", type: "line", source: "countries", paint: { "line-color": colour("--line-strong") } },
    ],
  };
}

export async function drawFigure(element: HTMLElement, figure: Figure): Promise<void> {
  for (const other of drawn.keys()) if (!other.isConnected) drawn.delete(other);
  drawn.set(element, figure);
  await loadLibrary("plotly");
  for (const [, geo] of subplots(figure, /^(scattergeo|choropleth)$/, "geo", "geo")) {
    const { name, topology } = await outlines(geo.scope, geo.resolution);
    PlotlyGeoAssets.topojson[name] = topology;
  }
  // Plotly writes into what it is given, and the figure may be drawn again.
  const copy = structuredClone(figure);
  const layout = theme?.isDark ? darkened(copy.layout ?? {}, theme) : (copy.layout ?? {});
  if (lacksTiles)
    for (const [name, map] of tileMaps(copy)) layout[name] = { ...map, style: await styleWithoutTiles() };
  const config = { responsive: true, displaylogo: false, ...figure.config };
  Plotly.newPlot(element, { ...copy, layout, config }).catch((error) => {
    // A map whose tiles were refused fails, and is drawn again without them.
    if (!tileMaps(figure).length || lacksTiles) console.error(error);
  });
}

export function setFigureTheme(next: Theme): void {
  theme = next;
  for (const [element, figure] of drawn) void drawFigure(element, figure);
}

addEventListener("securitypolicyviolation", () => {
  if (lacksTiles) return;
  const maps = [...drawn].filter(([, figure]) => tileMaps(figure).length);
  lacksTiles = maps.length > 0;
  for (const [element, figure] of maps) void drawFigure(element, figure);
});
