// Runs inside the sandboxed frame: shows the parts that the page posts, and reports its height.
import type { FramePart } from "../render/bundles";
import type { Theme, ToFrame } from "./messages";
import { ask, loadLibrary, runScript, tell } from "./page";
import { drawFigure, type Figure, setFigureTheme } from "./plotly";

async function show(part: FramePart, element: HTMLElement): Promise<void> {
  if ("plotly" in part) await drawFigure(element, part.plotly as Figure);
  else if ("widget" in part) {
    await loadLibrary("widgets");
    await kernelgateHost.showWidget?.(part.widget, element);
  } else if ("script" in part) {
    // Jupyter gives a script the element that it may draw in under this name.
    Object.assign(window, { element });
    await runScript(part.script);
  } else {
    element.innerHTML = part.html;
    for (const script of element.querySelectorAll("script")) await runScript(script);
  }
}

/** Only what is known to suit both themes gets one. Other HTML expects a white page. */
function applyTheme(theme: Theme): void {
  const root = document.documentElement;
  root.dataset.theme = root.style.colorScheme = theme.isDark ? "dark" : "light";
  for (const [name, value] of Object.entries(theme.colours)) root.style.setProperty(name, value);
  document.body.style.color = "var(--text)";
  setFigureTheme(theme);
}

globalThis.kernelgateHost = { ask, tell, show };
addEventListener("message", async ({ source, data }: MessageEvent<ToFrame>) => {
  if (source !== parent) return;
  if ("theme" in data) applyTheme(data.theme);
  if (!("parts" in data)) return;
  document.body.replaceChildren();
  for (const part of data.parts) {
    const element = document.body.appendChild(document.createElement("div"));
    await show(part, element).catch((error) => element.append(`This output could not be drawn: ${error}`));
  }
});
addEventListener("securitypolicyviolation", ({ blockedURI }) => tell({ blocked: blockedURI }));
new ResizeObserver(() => tell({ height: document.documentElement.offsetHeight })).observe(
  document.documentElement,
);
tell({ ready: true });
