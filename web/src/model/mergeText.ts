// A three-way merge of one cell's text.

interface Edit {
  from: number;
  to: number;
  text: string;
}

/** About what someone deletes, key by key, between two saves. */
const KEYSTROKES = 40;

function editOf(base: string, changed: string): Edit {
  const shortest = Math.min(base.length, changed.length);
  let from = 0;
  while (from < shortest && base[from] === changed[from]) from += 1;
  // Not between the two halves of one character.
  if (/[\ud800-\udbff]/.test(base[from - 1] ?? "")) from -= 1;
  let kept = 0;
  while (kept < shortest - from && base.at(-1 - kept) === changed.at(-1 - kept)) kept += 1;
  if (kept && /[\udc00-\udfff]/.test(base.at(-kept) ?? "")) kept -= 1;
  return { from, to: base.length - kept, text: changed.slice(from, changed.length - kept) };
}

/**
 * Undefined for a clash. Edits on different lines are always joined. With `live`, both sides are typing right
 * now and see the result at once, so keystrokes in one line are joined too.
 */
export function mergeText(base: string, mine: string, theirs: string, live: boolean): string | undefined {
  const [own, other] = [editOf(base, mine), editOf(base, theirs)];
  const [first, second] = own.from < other.from ? [own, other] : [other, own];
  const between = base.slice(first.to, Math.max(first.to, second.from));
  const end = Math.max(first.to, second.to);
  const joins = live ? first.to <= second.from || end - first.from <= KEYSTROKES : between.includes("\n");
  return joins ? base.slice(0, first.from) + first.text + between + second.text + base.slice(end) : undefined;
}
