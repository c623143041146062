// Markdown to HTML that is not yet sanitised. Maths is set aside untouched, for KaTeX to typeset later.
import { Marked, Tokenizer, type TokenizerAndRendererExtension } from "marked";
import { escapeHtml, highlightPython } from "../editor/highlight";

const DISPLAY_MATH = /^(?:\$\$([\s\S]+?)\$\$|\\\[([\s\S]+?)\\\]|(\\begin\{([a-z]+\*?)\}[\s\S]+?\\end\{\4\}))/;
// As in Pandoc, "$5 and $6" is not maths: no digit may follow the closing dollar. Nor does maths reach into code.
const INLINE_MATH = /^(?:\$((?:\\.|[^\\$`])+?)\$(?!\d)|\\\(([\s\S]+?)\\\))/;

/** Prices, and brackets that were escaped for Markdown's sake, have the same delimiters as maths. */
const PROSE = [
  /^\$\d[^\\^_=]*\s\$$/,
  /^\\\[[^\\^_=+<>{}\n]*\\\]$/,
  /^\\\([^\\^_=+<>{}]*\p{L}{4}[^\\^_=+<>{}]*\\\)$/u,
];
/** Stands for a formula's `|` while a table is cut into cells. */
const BAR = "\uFDD0";
const TABLE = /^.*\n([-:| \t]*\|[-:| \t]*)(?:\n.+)*/;

const countCells = (row: string): number =>
  row
    .trim()
    .replace(/^\||\|$/g, "")
    .split(/(?<!\\)\|/).length;

/** Only in rows with too many cells, since in the others `$ | $` is two prices. */
function hideBarsInMath(table: string, columns: number): string {
  const hide = (row: string): string =>
    row.replace(/\$(?![\s)])[^$\n]*[^\s$]\$(?!\d)|\$ [^$\n]* \$|\\\(.*?\\\)/g, (tex) =>
      tex.replaceAll("|", BAR),
    );
  return table.replace(/.+/g, (row) => (countCells(row) > columns ? hide(row) : row));
}

export const mathHtml = (tex: string, display: boolean): string =>
  `<span class="math${display ? " math-display" : ""}">${escapeHtml(tex)}</span>`;

function math(
  name: string,
  level: "block" | "inline",
  pattern: RegExp,
  start: RegExp,
): TokenizerAndRendererExtension {
  return {
    name,
    level,
    start: (source) => start.exec(source)?.index,
    tokenizer(source) {
      const match = pattern.exec(source);
      if (PROSE.some((prose) => prose.test(match?.[0] ?? ""))) return undefined;
      return match ? { type: name, raw: match[0], tex: match[1] ?? match[2] ?? match[3] } : undefined;
    },
    renderer: (token) => mathHtml(token.tex, pattern === DISPLAY_MATH),
  };
}

const marked = new Marked({
  extensions: [
    math("inlineMath", "inline", INLINE_MATH, /\$|\\\(/),
    math("displayMath", "inline", DISPLAY_MATH, /\$\$|\\\[|\\begin\{/),
    math("blockMath", "block", DISPLAY_MATH, /\n(?=\$\$|\\begin\{)/),
  ],
  tokenizer: {
    table(source) {
      const [table, rule = ""] = TABLE.exec(source) ?? [];
      if (!table) return false;
      return Tokenizer.prototype.table.call(
        this,
        hideBarsInMath(table, countCells(rule)) + source.slice(table.length),
      );
    },
  },
  renderer: {
    code: ({ text, lang }) =>
      `<pre><code>${/^(i?python3?|py)$/i.test(lang ?? "") ? highlightPython(text) : escapeHtml(text)}</code></pre>`,
    // The box takes the bullet's place, by way of the style sheet.
    listitem({ task, checked, loose, tokens }) {
      if (!task) return false;
      return `<li class="${checked ? "task-done" : "task"}">${this.parser.parse(tokens, loose)}</li>\n`;
    },
  },
});

export const markdownToHtml = (source: string): string =>
  marked.parse(source, { async: false }).replaceAll(BAR, "|");

/** A `text/latex` output is maths in delimiters among plain text, or bare TeX. */
export function latexToHtml(source: string): string {
  const text = source.trim();
  if (!/\$|\\[[(]/.test(text)) return mathHtml(text, true);
  const pieces = text.split(/(\$\$[\s\S]+?\$\$|\$(?:\\.|[^\\$])+?\$|\\\[[\s\S]+?\\\]|\\\([\s\S]+?\\\))/);
  const render = (piece: string, index: number): string => {
    if (index % 2 === 0) return escapeHtml(piece);
    const display = /^(\$\$|\\\[)/.test(piece);
    const fence = display || piece.startsWith("\\") ? 2 : 1;
    return mathHtml(piece.slice(fence, -fence), display);
  };
  return pieces.map(render).join("");
}
