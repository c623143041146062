// Text and pasted images that have not reached the server, kept in the browser until they have. Outputs need no
// draft: they come back from the session's log.
import { randomId } from "../api/protocol";
import { mergeCells } from "../model/merge";
import { type Cell, newCell } from "../model/notebook";

const FORMAT = 1;

type Text = Pick<Cell, "id" | "type" | "source" | "attachments">;

export interface Unsaved<Item = Cell> {
  base: readonly Item[];
  mine: readonly Item[];
  /** A save whose reply never came. If the server has it, it is the true base. */
  sent?: { save: string; cells: readonly Item[] };
}

const texts = (cells: readonly Cell[]): Text[] => cells.map(({ id, type, source }) => ({ id, type, source }));

/** Only the images that the server lacks, since the browser has room for few. */
function withNewImages(cells: readonly Cell[], base: readonly Cell[]): Text[] {
  const saved = new Map(base.map((cell) => [cell.id, cell.attachments]));
  return cells.map(({ id, type, source, attachments = {} }) => {
    const added = Object.entries(attachments).filter(([name]) => !saved.get(id)?.[name]);
    return { id, type, source, attachments: added.length ? Object.fromEntries(added) : undefined };
  });
}

/** One page's draft of one document. Each page has a key of its own, so that none writes over another's. */
export class DraftStore<Draft> {
  private readonly prefix: string;
  private readonly keys: string[];

  constructor(user: string, document: string) {
    this.prefix = `kernelgate/draft/${FORMAT}/${user}/${document}/`;
    this.keys = [this.prefix + randomId()];
  }

  /** False if the browser has no room for it, or forbids storage. */
  store(draft: Draft): boolean {
    try {
      localStorage.setItem(this.keys[0] as string, JSON.stringify(draft));
    } catch {
      return false;
    }
    for (const key of this.keys.splice(1)) localStorage.removeItem(key);
    return true;
  }

  discard(): void {
    try {
      for (const key of this.keys) localStorage.removeItem(key);
    } catch {
      // Storage is forbidden, so there is no draft.
    }
  }

  /** The drafts that other pages left. They go when this page stores or discards its own. */
  takeOver(most?: number): Draft[] {
    try {
      const keys = Object.keys(localStorage)
        .filter((key) => key.startsWith(this.prefix))
        .slice(0, most);
      this.keys.push(...keys);
      return keys.map((key) => JSON.parse(localStorage.getItem(key) as string));
    } catch {
      return [];
    }
  }
}

/** Those of a notebook's cells. */
export class Drafts extends DraftStore<Unsaved<Text>> {
  static exist(user: string, document: string): boolean {
    return new Drafts(user, document).takeOver().length > 0;
  }

  /** False if the browser has no room for all of it, or forbids storage. The text is kept if that fits. */
  keep({ base, mine, sent }: Unsaved): boolean {
    const rest = { base: texts(base), sent: sent && { save: sent.save, cells: texts(sent.cells) } };
    if (this.store({ ...rest, mine: withNewImages(mine, base) })) return true;
    this.store({ ...rest, mine: texts(mine) });
    return false;
  }

  /** Lays the drafts that earlier pages left over the server's cells. */
  restore(stored: readonly Cell[], storedSave: string | undefined): readonly Cell[] {
    return this.takeOver().reduce((cells, { base, mine, sent }) => {
      const current = new Map(cells.map((cell) => [cell.id, cell]));
      const whole = (items: readonly Text[]): Cell[] =>
        items.map(({ attachments, ...text }) => {
          const cell = { ...(current.get(text.id) ?? newCell()), ...text };
          return attachments ? { ...cell, attachments: { ...cell.attachments, ...attachments } } : cell;
        });
      const origin = sent && sent.save === storedSave ? sent.cells : base;
      return mergeCells(whole(origin), whole(mine), cells).cells;
    }, stored);
  }
}
