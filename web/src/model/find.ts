// Finding and replacing text in one cell's source.

export interface Query {
  readonly text: string;
  readonly matchCase: boolean;
  readonly wholeWord: boolean;
  readonly regex: boolean;
}

export interface Span {
  readonly from: number;
  readonly to: number;
}

const WORD = /[\p{L}\p{N}_]/u;
const ESCAPES: Record<string, string> = { "\\n": "\n", "\\t": "\t", "\\\\": "\\", $$: "$" };

/** Throws a SyntaxError for a bad regular expression. */
export const compile = ({ text, matchCase, regex }: Query): RegExp =>
  new RegExp(regex ? text : text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), matchCase ? "gm" : "gim");

export function* findIn(source: string, query: Query): Generator<Span & { groups: RegExpMatchArray }> {
  for (const groups of source.matchAll(compile(query))) {
    const [from, to] = [groups.index, groups.index + groups[0].length];
    const inWord = query.wholeWord && WORD.test(source.charAt(from - 1) + source.charAt(to));
    if (!inWord) yield { from, to, groups };
  }
}

const expand = (template: string, groups: RegExpMatchArray): string =>
  template.replace(/\\[nt\\]|\$[$&\d]/g, (code) => {
    const group = code === "$&" ? 0 : Number(code[1]);
    return ESCAPES[code] ?? (group < groups.length ? (groups[group] ?? "") : code);
  });

/** Replaces every match, or only the one that starts at `only`. */
export function replaceIn(
  source: string,
  query: Query,
  replacement: string,
  only?: number,
): { source: string; count: number } {
  let [result, kept, count] = ["", 0, 0];
  for (const { from, to, groups } of findIn(source, query)) {
    if (only !== undefined && from !== only) continue;
    result += source.slice(kept, from) + (query.regex ? expand(replacement, groups) : replacement);
    kept = to;
    count += 1;
  }
  return { source: result + source.slice(kept), count };
}
