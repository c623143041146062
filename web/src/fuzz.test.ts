// Each of the page's own parsers, on made-up text. Those of CSV files are in model/csv.test.ts.
import { expect, it } from "vitest";
import { isObject, type Json } from "./api/protocol";
import { replaceIn } from "./model/find";
import { NotANotebook, readNotebook, writeNotebook } from "./model/ipynb";
import { patchText } from "./model/jsonText";
import { mergeText } from "./model/mergeText";
import type { Cell, Notebook } from "./model/notebook";
import { outline } from "./model/outline";
import { normalise } from "./model/paths";
import { readPromptLink } from "./model/promptLink";
import { Random } from "./model/random.testing";
import { writeScript } from "./model/script";
import { styleAfter } from "./model/styles";
import { emptyTerminal, terminalText, write } from "./model/terminal";
import { decodeText, encodeText } from "./model/textFile";
import { ansiToHtml } from "./render/ansi";
import { latexToHtml, markdownToHtml } from "./render/markdown";

const ROUNDS = 500;

const words = (list: string): string[] => [...list.split(" "), " ", "\n"];
const COLOURS = words("a \x1b[m \x1b[1m \x1b[22m \x1b[31m \x1b[39m \x1b[42m \x1b[38;5;200m \x1b[48;2;1;2;3m");
const MOVES = words("a bc é \r \r\n \b \x1b[A \x1b[2A \x1b[K \x1b[2K");
const MARKUP = words("< > & \" ' <b> \x1b \x1b[ \x1b] \x07 38;2; 38;5; 999 ; m");
const KEYS = words('a b " \\ é , : { ] cells constructor __proto__');

function fuzz(name: string, check: (random: Random) => void): void {
  it(name, { timeout: 120_000 }, () => {
    const random = new Random();
    for (let round = 0; round < ROUNDS; round += 1) check(random);
  });
}

function anyObject(random: Random, depth: number): Json {
  return Object.fromEntries(random.some(3, () => [random.pick(KEYS), anyValue(random, depth - 1)]));
}

function anyValue(random: Random, depth: number): unknown {
  const kind = random.below(depth > 0 ? 4 : 2);
  if (kind === 0) return random.pick([null, true, 0, 4, -1.5, [], {}]);
  if (kind === 1) return random.text(3, KEYS);
  return kind === 2 ? random.some(3, () => anyValue(random, depth - 1)) : anyObject(random, depth);
}

/** With about one value in `rarity` replaced. */
function changed(random: Random, value: unknown, rarity: number): unknown {
  if (random.below(rarity) === 0) return anyValue(random, 2);
  if (Array.isArray(value)) return value.map((item) => changed(random, item, rarity));
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, changed(random, item, rarity)]));
}

fuzz("printed text looks the same however it is cut", ({ text, below }) => {
  const whole = text(20, MOVES);
  const cut = below(whole.length + 1);
  const inPieces = write(write(emptyTerminal, whole.slice(0, cut)), whole.slice(cut));
  expect(terminalText(inPieces), JSON.stringify([whole, cut])).toBe(
    terminalText(write(emptyTerminal, whole)),
  );
});

fuzz("the style that is carried to the next piece stands for all before it", ({ text }) => {
  const [first, second] = [text(8, COLOURS), text(8, COLOURS)];
  expect(styleAfter(styleAfter(first) + second)).toBe(styleAfter(first + second));
});

fuzz("terminal codes and LaTeX make no markup but our spans", ({ text }) => {
  const ours = /<span class="[a-z -]+"( style="[-a-z0-9:;(), ]*")?>|<\/span>|&#\d+;/g;
  const source = text(15, [...COLOURS, ...MARKUP, ...words("$ $$ \\[ \\] \\( \\) \\")]);
  for (const html of [ansiToHtml(source), latexToHtml(source)])
    expect(html.replace(ours, ""), JSON.stringify(source)).not.toMatch(/[<>&"']/);
});

fuzz("any Markdown gives HTML whose maths is text, and an outline", ({ text }) => {
  const source = text(
    25,
    words("$ $$ \\[ \\] \\( \\) \\begin{a} \\end{a} | |-|-|\n ` ``` # - [x] <i> a 5 \\"),
  );
  for (const [, tex] of markdownToHtml(source).matchAll(/<span class="math[^"]*">(.*?)<\/span>/gs))
    expect(tex, JSON.stringify(source)).not.toContain("<");
  for (const heading of outline([{ id: "a", type: "markdown", source } as Cell]))
    expect(heading.text).not.toMatch(/[\n#]/);
});

fuzz("patched JSON has the new value", (random) => {
  const before = anyObject(random, 3);
  const after = random.below(2) ? anyObject(random, 3) : { ...before, a: changed(random, before.a ?? 0, 3) };
  const text = JSON.stringify(before, null, random.below(3));
  const patched = patchText(text, JSON.parse(text), after, (item) => item);
  const sorted = (value: unknown): string =>
    JSON.stringify(value, (_, item) =>
      isObject(item) ? Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1)) : item,
    );
  expect(sorted(JSON.parse(patched)), text).toBe(sorted(after));
});

const FILE = {
  cells: [
    { cell_type: "markdown", id: "a", metadata: {}, source: ["a\n", "b"], attachments: {} },
    {
      cell_type: "code",
      execution_count: 1,
      metadata: { tags: [] },
      outputs: [
        { output_type: "stream", name: "stdout", text: ["a\r", "b"] },
        { output_type: "error", ename: "E", evalue: "", traceback: ["a"] },
        { output_type: "execute_result", execution_count: 1, data: { "text/plain": ["1"] }, metadata: {} },
      ],
      source: "1",
    },
  ],
  metadata: { kernelspec: { language: "python" } },
  nbformat: 4,
  nbformat_minor: 5,
};

fuzz("a damaged notebook is refused with a reason, or is saved unchanged and keeps an edit", (random) => {
  const read = (text: string): Notebook => readNotebook(new TextEncoder().encode(text), "id", "name");
  const text = JSON.stringify(changed(random, FILE, 25), null, random.below(2));
  let notebook: Notebook;
  try {
    notebook = read(random.below(20) ? text : text.slice(0, -1));
  } catch (error) {
    expect(error, text).toBeInstanceOf(NotANotebook);
    return;
  }
  expect(writeNotebook(notebook)).toBe(text);
  const cells = notebook.cells.map((cell) => ({ ...cell, source: random.text(5, [...KEYS, "\r"]) }));
  const sources = read(writeNotebook({ ...notebook, cells })).cells.map((cell) => cell.source);
  expect(sources, text).toEqual(cells.map((cell) => cell.source));
});

fuzz("a text file's bytes come back as they were", ({ text }) => {
  const bytes = new TextEncoder().encode(text(8, words("a é \r \r\n \ufeff")));
  const file = decodeText(bytes);
  expect(file && encodeText(file.text, file.format)).toEqual(bytes);
});

fuzz("a script keeps each line of a cell in its place", ({ text }) => {
  const source = text(15, words("a = % %% %time ! ? ( ) \" ''' # \\"));
  const script = writeScript([{ type: "code", source } as Cell]);
  expect(script.text.split("\n").length, source).toBe(source.split("\n").length + 2);
  if (!/[%!?]/.test(source)) expect(script).toEqual({ text: `# %%\n${source}\n`, commented: 0 });
});

fuzz("a normal path has no empty part or dots, and stays as it is", ({ text }) => {
  const path = normalise(text(8, ["/", "/", ".", "..", "a"]));
  if (!path) return;
  expect(`/${path}/`).not.toMatch(/\/\.{0,2}\//);
  expect(normalise(path)).toBe(path);
});

fuzz("plain text is found and replaced as it is written", ({ text }) => {
  const signs = words("a . * \\ $ $& ( [ ^ |");
  const [source, sought, replacement] = [text(20, signs), text(2, signs), text(3, signs)];
  const query = { text: sought, matchCase: true, wholeWord: false, regex: false };
  expect(replaceIn(source, query, replacement).source).toBe(source.split(sought).join(replacement));
});

fuzz("a merge never splits a character", ({ text, below }) => {
  const some = (): string => text(5, words("a 😀 😁 🨀"));
  expect(mergeText(some(), some(), some(), below(2) === 0) ?? "").not.toMatch(/\p{Surrogate}/u);
});

fuzz("a notification's link gives back what was put in it, and any other is whole or nothing", (random) => {
  const read = (value: string) => readPromptLink(new URLSearchParams(`?inbox=${value}`));
  const user = random.text(4, words("a é @ . + & = % # ?"));
  const link = {
    user,
    session: random.text(4, ["a", "Z", "_", "-", "7"]),
    incarnation: "0af3",
    seq: 1 + random.below(1e9),
  };
  expect(read(`${encodeURIComponent(user)}/${link.session}/0af3/${link.seq}`)).toEqual(link);
  const value = random.some(5, () => random.text(2, ["a", "0", "1", "..", "99999999999999999"])).join("/");
  for (const given of [value, `a/b/c/${value}`]) {
    const found = read(given);
    if (found) expect([found.user, found.session, found.incarnation, found.seq].join("/")).toBe(given);
  }
});
