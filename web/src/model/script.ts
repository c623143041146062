// A notebook as a script that plain Python runs. What only IPython understands becomes a comment.
import type { Cell } from "./notebook";

/** These only measure or quieten the Python that they are given. */
const WRAPPERS = /^%%?(time|timeit|prun|capture)\b/;
const TIMED = /^(\s*(?:[\w.,\s]+=\s*)?)%time\s+(?=[^-\s])/;
const IPYTHON = /^\s*([%!?]|[\w.,\s]+=\s*[%!]|[\w.*]+\?\??\s*$)/;
const TOKEN = /\\.|"""|'''|["'#()[\]{}]/g;

const comment = (text: string): string => text.replace(/^/gm, "# ");

/** Where a line ends: inside brackets or a string, or else at the end of a statement. */
interface Nesting {
  depth: number;
  quote: string;
  continues: boolean;
}

function pass(line: string, { depth, quote }: Nesting): Nesting {
  for (const [token] of line.matchAll(TOKEN)) {
    if (quote) quote = token.startsWith(quote) ? "" : quote;
    else if (token === "#") return { depth, quote, continues: false };
    else if ("([{".includes(token)) depth += 1;
    else if (")]}".includes(token)) depth = Math.max(0, depth - 1);
    else if (token[0] !== "\\") quote = token;
  }
  const continues = line.endsWith("\\");
  return { depth, quote: quote.length === 3 || continues ? quote : "", continues };
}

export interface Script {
  text: string;
  /** How many magics and shell commands became comments. */
  commented: number;
}

function plainPython(source: string): Script {
  const start = source.trimStart();
  if (start.startsWith("%%") && !WRAPPERS.test(start)) return { text: comment(source), commented: 1 };
  let nesting: Nesting = { depth: 0, quote: "", continues: false };
  let inMagic = false;
  let commented = 0;
  const lines = source.split("\n").map((given) => {
    const startsStatement = !nesting.depth && !nesting.quote && !nesting.continues;
    const line = startsStatement && !inMagic ? given.replace(TIMED, "$1") : given;
    if (!inMagic && !(startsStatement && IPYTHON.test(line))) {
      nesting = pass(line, nesting);
      return line;
    }
    const indent = inMagic ? "" : line.slice(0, line.length - line.trimStart().length);
    if (!inMagic) commented += 1;
    inMagic = line.endsWith("\\");
    // It may be all that a block has.
    return indent ? `${indent}pass  # ${line.trimStart()}` : comment(line);
  });
  return { text: lines.join("\n"), commented };
}

export function writeScript(cells: readonly Cell[]): Script {
  const parts = cells.map(({ type, source }): Script => {
    if (type !== "code") return { text: `# %% [${type}]\n${comment(source)}\n`, commented: 0 };
    const { text, commented } = plainPython(source);
    return { text: `# %%\n${text}\n`, commented };
  });
  return {
    text: parts.map(({ text }) => text).join("\n"),
    commented: parts.reduce((sum, { commented }) => sum + commented, 0),
  };
}
