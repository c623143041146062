import { expect, it } from "vitest";
import { ansiToHtml } from "./ansi";
import { latexToHtml, markdownToHtml, mathHtml } from "./markdown";

it.each([
  ["$a_1 * b_2 * c$", "a_1 * b_2 * c", false],
  ["| a | b |\n|-|-|\n| $P(A|B)$ | $|x|$ |", "|x|", false],
  ["\\[x^2\\]", "x^2", true],
  ["text $$x < y$$ text", "x < y", true],
  ["$$\na\n- b\n$$", "\na\n- b\n", true],
  ["\\begin{align}a \\\\ b\\end{align}", "\\begin{align}a \\\\ b\\end{align}", true],
])("keeps Markdown's hands off %j", (source, tex, display) => {
  expect(markdownToHtml(source)).toContain(mathHtml(tex, display));
});

it.each([
  "$5 and $6",
  "`$x$`",
  "\\$x\\$",
  "```\n$x$\n```",
  "Paid $5, see `$price`",
  "$5 or $x",
  "\\[1\\]",
  "\\(see above\\)",
  "| a ($) | b ($) |\n|-|-|\n| 5$ | 6$ |",
])("sees no maths in %j", (source) => {
  expect(markdownToHtml(source)).not.toContain("math");
});

it("reads LaTeX outputs with and without delimiters", () => {
  expect(latexToHtml("x^2")).toBe(mathHtml("x^2", true));
  expect(latexToHtml("a < $b$")).toBe(`a &#60; ${mathHtml("b", false)}`);
});

it("keeps coloured text as text, and drops the codes that it cannot show", () => {
  const html = ansiToHtml("\x1b[?25l\x1b]0;title\x07\x1b[38;5;196m<img>\x1b[0m");
  expect(html).toBe('<span class="ansi-ink" style="--ink:rgb(255,0,0);">&#60;img&#62;</span>');
});
