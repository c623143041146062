// Runs inside the sandboxed frame: shows the parts that the page posts, and reports its height.
import type { FramePart } from "../render/bundles";

interface Figure {
  data: unknown;
  layout?: object;
  frames?: unknown;
  config?: object;
}

declare const Plotly: { newPlot(element: HTMLElement, figure: Figure): void };

const tell = (message: object): void => parent.postMessage(message, "*");

function runScript(source: HTMLScriptElement | string): Promise<unknown> {
  const script = document.createElement("script");
  const settled = new Promise((resolve) => {
    script.onload = script.onerror = resolve;
  });
  if (typeof source === "string") {
    script.text = source;
    document.body.append(script);
  } else {
    // A script that came in through innerHTML never runs; a copy of it does.
    for (const { name, value } of source.attributes) script.setAttribute(name, value);
    script.text = source.text;
    source.replaceWith(script);
  }
  return script.src ? settled : Promise.resolve();
}

async function show(part: FramePart): Promise<void> {
  const element = document.body.appendChild(document.createElement("div"));
  if ("plotly" in part) {
    const figure = part.plotly as Figure;
    Plotly.newPlot(element, {
      ...figure,
      config: { responsive: true, displaylogo: false, ...figure.config },
    });
  } else if ("script" in part) {
    // Jupyter gives a script the element that it may draw in under this name.
    Object.assign(window, { element });
    await runScript(part.script);
  } else {
    element.innerHTML = part.html;
    for (const script of element.querySelectorAll("script")) await runScript(script);
  }
}

addEventListener("message", async ({ source, data }) => {
  if (source !== parent || !Array.isArray(data?.parts)) return;
  document.body.replaceChildren();
  for (const part of data.parts) await show(part);
});
addEventListener("securitypolicyviolation", ({ blockedURI }) => tell({ blocked: blockedURI }));
new ResizeObserver(() => tell({ height: document.documentElement.offsetHeight })).observe(
  document.documentElement,
);
tell({ ready: true });
