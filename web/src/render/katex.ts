// Loaded only when a page first has maths on it. Its formulas share macros and labels, as a LaTeX document's do.
import katex from "katex";

const styles = Object.assign(document.createElement("link"), { rel: "stylesheet", href: KATEX_STYLES });
document.head.append(styles);

const DEFINITION = /\\(?:re)?newcommand\*?(?=\s*\{?\s*(\\[A-Za-z]+))/g;
const REFERENCE = /\\(eq)?ref\{([^{}]*)\}/g;
const LABEL = /\\label\{([^{}]*)\}/g;
const DEFINES = /\\((re)?newcommand|g?def|DeclareMathOperator|label|begin)\b/;

const macros: Record<string, string> = {
  "\\mbox": "\\text{#1}",
  "\\DeclareMathOperator": "\\gdef#1{\\operatorname{#2}}",
};
const sources = new WeakMap<Element, string>();
let labels = new Map<string, string>();

function inKatexDialect(tex: string): string {
  const redefine = (_: string, name: string): string => {
    // A cell is drawn many times, and KaTeX refuses to define a name twice, or to redefine a new one.
    macros[name] ??= "";
    return "\\renewcommand";
  };
  const refer = (_: string, bracketed: string | undefined, label: string): string => {
    const number = labels.get(label) ?? "??";
    return `\\text{${bracketed ? `(${number})` : number}}`;
  };
  // KaTeX has no eqnarray, which older notebooks are full of.
  return tex
    .replace(/\\(begin|end)\{eqnarray\*?\}/g, "\\$1{aligned}")
    .replace(DEFINITION, redefine)
    .replace(LABEL, "")
    .replace(REFERENCE, refer);
}

function draw(element: HTMLElement): void {
  katex.render(inKatexDialect(sources.get(element) ?? ""), element, {
    displayMode: element.classList.contains("math-display"),
    throwOnError: false,
    strict: false,
    maxSize: 50,
    errorColor: "var(--danger)",
    macros,
    globalGroup: true,
  });
}

/** KaTeX's style sheet numbers the equations, so their numbers are counted here in the same way. */
function numberLabels(formulas: readonly HTMLElement[]): Map<string, string> {
  const found = new Map<string, string>();
  let before = 0;
  for (const formula of formulas) {
    const last = before + formula.querySelectorAll(".eqn-num").length;
    const outerTex = (sources.get(formula) ?? "").replace(
      /\\begin\{(\w*matrix|cases|array|aligned|split)\}.*?\\end\{\1\}/gs,
      "",
    );
    for (const row of outerTex.split("\\\\")) {
      const tag = /\\tag\*?\{([^{}]*)\}/.exec(row)?.[1];
      const numbered = !tag && before < last && !/\\(nonumber|notag)\b/.test(row);
      if (numbered) before += 1;
      const number = tag ?? (numbered ? String(before) : "??");
      for (const [, label = ""] of row.matchAll(LABEL)) found.set(label, number);
    }
    before = last;
  }
  return found;
}

let updateDue = false;

/** Draws again what may depend on a macro or a label that has come since. */
function updateDependents(): void {
  updateDue = false;
  const formulas = [...document.querySelectorAll<HTMLElement>(".math")].filter((formula) =>
    sources.has(formula),
  );
  labels = numberLabels(formulas);
  for (const formula of formulas) {
    const names = sources.get(formula)?.match(/\\[A-Za-z]+/g) ?? [];
    if (names.some((name) => name in macros || name.endsWith("ref"))) draw(formula);
  }
}

export function typeset(element: HTMLElement): void {
  const tex = sources.get(element) ?? element.textContent ?? "";
  sources.set(element, tex);
  draw(element);
  if (updateDue || !DEFINES.test(tex)) return;
  updateDue = true;
  setTimeout(updateDependents);
}
