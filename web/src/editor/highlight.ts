// One set of class names for code in editors, in Markdown and in approvals.
import { pythonLanguage } from "@codemirror/lang-python";
import { highlightCode, tagHighlighter, tags } from "@lezer/highlight";

const MAX_HIGHLIGHTED_CHARACTERS = 100_000;

export const highlighter = tagHighlighter([
  { tag: [tags.keyword, tags.bool, tags.null], class: "code-keyword" },
  { tag: [tags.string, tags.monospace], class: "code-string" },
  { tag: [tags.number, tags.escape], class: "code-number" },
  { tag: [tags.comment, tags.quote], class: "code-comment" },
  {
    tag: [tags.function(tags.variableName), tags.function(tags.propertyName), tags.link],
    class: "code-call",
  },
  {
    tag: [tags.function(tags.definition(tags.variableName)), tags.definition(tags.className), tags.meta],
    class: "code-name",
  },
  { tag: [tags.heading, tags.strong], class: "code-strong" },
  { tag: tags.emphasis, class: "code-emphasis" },
]);

export const escapeHtml = (text: string): string =>
  text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);

export function highlightPython(code: string): string {
  if (code.length > MAX_HIGHLIGHTED_CHARACTERS) return escapeHtml(code);
  let html = "";
  const putText = (text: string, classes: string): void => {
    html += classes ? `<span class="${classes}">${escapeHtml(text)}</span>` : escapeHtml(text);
  };
  highlightCode(code, pythonLanguage.parser.parse(code), highlighter, putText, () => putText("\n", ""));
  return html;
}
