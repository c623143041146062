// Text that has not reached the server, kept in the browser until it has. Outputs need no draft: they come
// back from the session's log.
import { randomId } from "../api/protocol";
import { mergeCells } from "../model/merge";
import { type Cell, newCell } from "../model/notebook";

const FORMAT = 1;

type Text = Pick<Cell, "id" | "type" | "source">;

export interface Unsaved<Item = Cell> {
  base: readonly Item[];
  mine: readonly Item[];
  /** A save whose reply never came. If the server has it, it is the true base. */
  sent?: { save: string; cells: readonly Item[] };
}

const texts = (cells: readonly Cell[]): Text[] => cells.map(({ id, type, source }) => ({ id, type, source }));

export class Drafts {
  private readonly prefix: string;
  private keys: string[];

  constructor(user: string, document: string) {
    this.prefix = `kernelgate/draft/${FORMAT}/${user}/${document}/`;
    this.keys = [this.prefix + randomId()];
  }

  /** False if the browser has no room for it, or forbids storage. */
  keep({ base, mine, sent }: Unsaved): boolean {
    const draft: Unsaved<Text> = {
      base: texts(base),
      mine: texts(mine),
      sent: sent && { save: sent.save, cells: texts(sent.cells) },
    };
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

  private takeOver(): Unsaved<Text>[] {
    try {
      const keys = Object.keys(localStorage).filter((key) => key.startsWith(this.prefix));
      this.keys.push(...keys);
      return keys.map((key) => JSON.parse(localStorage.getItem(key) as string));
    } catch {
      return [];
    }
  }

  /** Lays the drafts that earlier pages left over the server's cells. */
  restore(stored: readonly Cell[], storedSave: string | undefined): readonly Cell[] {
    return this.takeOver().reduce((cells, { base, mine, sent }) => {
      const current = new Map(cells.map((cell) => [cell.id, cell]));
      const whole = (items: readonly Text[]): Cell[] =>
        items.map((text) => ({ ...(current.get(text.id) ?? newCell()), ...text }));
      const origin = sent && sent.save === storedSave ? sent.cells : base;
      return mergeCells(whole(origin), whole(mine), cells).cells;
    }, stored);
  }
}
