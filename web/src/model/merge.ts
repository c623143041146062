// A three-way merge of cells. It joins two tabs' saves, brings back a draft, and undoes an edit to the list of
// cells while keeping what was typed since. No one's text is ever dropped: a clash keeps both versions.
import { mergeText } from "./mergeText";
import { type Cell, isActive, newCell } from "./notebook";

export interface Merged {
  cells: Cell[];
  /** How many cells both sides changed, each of which is now there twice. */
  clashes: number;
  /** How many both sides changed, and whose changes were joined. */
  joined: number;
}

const byId = (cells: readonly Cell[]): Map<string, Cell> => new Map(cells.map((cell) => [cell.id, cell]));
const sameText = (left: Cell, right: Cell): boolean =>
  left.source === right.source && left.type === right.type;

/** The ids of `main`, with the other ids of `side` each after the one that it follows there. */
function weave(main: readonly Cell[], side: readonly Cell[]): string[] {
  const known = byId(main);
  const followers = new Map<string | undefined, string[]>();
  let anchor: string | undefined;
  for (const { id } of side) {
    if (known.has(id)) anchor = id;
    else if (followers.has(anchor)) followers.get(anchor)?.push(id);
    else followers.set(anchor, [id]);
  }
  return [
    ...(followers.get(undefined) ?? []),
    ...main.flatMap(({ id }) => [id, ...(followers.get(id) ?? [])]),
  ];
}

function reordered(base: readonly Cell[], cells: readonly Cell[]): boolean {
  const shared = (from: readonly Cell[], other: Map<string, Cell>): string =>
    from.flatMap(({ id }) => (other.has(id) ? [id] : [])).join();
  return shared(base, byId(cells)) !== shared(cells, byId(base));
}

function hasLaterResults(base: Cell | undefined, mine: Cell, theirs: Cell): boolean {
  // Theirs saw the end of a run that this side lost sight of.
  if (theirs.run?.through && theirs.run.execution === mine.run?.execution && !mine.run.through) return true;
  // Output under way is fed by this side's place in the log, so only this side's copy can go on.
  return mine.outputs === base?.outputs && !isActive(mine);
}

function mergeCell(base: Cell | undefined, mine: Cell, theirs: Cell, live: boolean): Cell[] {
  // A cell that both sides learned of from the session's log started as the code that ran.
  const origin = base ?? { ...mine, source: mine.run?.code ?? "" };
  const results = hasLaterResults(base, mine, theirs) ? theirs : mine;
  const attachments =
    base && mine.attachments === base.attachments
      ? theirs.attachments
      : (mine.attachments || theirs.attachments) && { ...theirs.attachments, ...mine.attachments };
  const metadata = mine.metadata === origin.metadata ? theirs.metadata : mine.metadata;
  const joined = {
    ...results,
    attachments,
    metadata,
    type: mine.type === origin.type ? theirs.type : mine.type,
  };
  if (mine.source === origin.source) return [{ ...joined, source: theirs.source }];
  if (theirs.source === origin.source || theirs.source === mine.source)
    return [{ ...joined, source: mine.source }];
  const source = mergeText(origin.source, mine.source, theirs.source, live);
  if (source !== undefined) return [{ ...joined, source }];
  return [mine, { ...newCell(theirs.type, theirs.source), attachments: theirs.attachments }];
}

/** `live` is for another page that is being typed in at this moment. */
export function mergeCells(
  base: readonly Cell[],
  mine: readonly Cell[],
  theirs: readonly Cell[],
  live = false,
): Merged {
  const [inBase, inMine, inTheirs] = [byId(base), byId(mine), byId(theirs)];
  const order = reordered(base, mine) ? weave(mine, theirs) : weave(theirs, mine);
  let clashes = 0;
  let joined = 0;
  const cells = order.flatMap((id) => {
    const [original, own, other] = [inBase.get(id), inMine.get(id), inTheirs.get(id)];
    if (own && other) {
      const merged = mergeCell(original, own, other, live);
      if (![own.source, other.source].includes(merged[0]?.source ?? "")) joined += 1;
      clashes += merged.length - 1;
      return merged;
    }
    // One side added it, or the other deleted it. An edit outweighs a deletion.
    const only = own ?? other;
    return only && !(original && sameText(original, only)) ? [only] : [];
  });
  return { cells: cells.length ? cells : [newCell()], clashes, joined };
}
