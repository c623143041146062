// Maths in widgets, as MathML, which needs none of KaTeX's fonts.
import katex from "katex";
import typesetDelimited from "katex/contrib/auto-render";

const OPTIONS = { output: "mathml", throwOnError: false, strict: false } as const;
const delimiters = [
  { left: "$$", right: "$$", display: true },
  { left: "\\[", right: "\\]", display: true },
  { left: "\\(", right: "\\)", display: false },
  { left: "$", right: "$", display: false },
];

export function typesetMarked(root: Element): void {
  for (const formula of root.querySelectorAll<HTMLElement>(".math"))
    katex.render(formula.textContent ?? "", formula, {
      ...OPTIONS,
      displayMode: formula.matches(".math-display"),
    });
}

/** Jupyter's controls typeset their labels through this part of MathJax 2. */
export const mathJax = {
  Hub: {
    Queue: ([, , element]: [string, unknown, HTMLElement]) =>
      typesetDelimited(element, { ...OPTIONS, delimiters }),
  },
};
