// Loaded only when a page first has maths on it.
import katex from "katex";

const styles = Object.assign(document.createElement("link"), { rel: "stylesheet", href: KATEX_STYLES });
document.head.append(styles);

export function typeset(element: HTMLElement): void {
  // KaTeX has no eqnarray, which older notebooks are full of.
  const tex = (element.textContent ?? "").replace(/\\(begin|end)\{eqnarray\*?\}/g, "\\$1{aligned}");
  const displayMode = element.classList.contains("math-display");
  katex.render(tex, element, {
    displayMode,
    throwOnError: false,
    strict: false,
    maxSize: 50,
    errorColor: "var(--danger)",
  });
}
