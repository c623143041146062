// One text file that is being edited. A save names the content that it replaces, so it can undo nobody's change.
import { sha256 } from "@noble/hashes/sha2";
import { bytesToHex } from "@noble/hashes/utils";
import { signal } from "@preact/signals";
import { send } from "../api/http";
import { refusedWith } from "../api/protocol";
import { decodeText, encodeText, type TextFormat } from "../model/textFile";
import { formatBytes } from "../model/words";
import type { OpenDocument } from "./documents";
import { FileDraft } from "./fileDraft";
import { ensureFolder, filePath, readStart, unlessMissing } from "./folder";
import { notify } from "./notices";
import { revision } from "./session";
import { takingTurns } from "./turns";

const MAX_BYTES = 5_000_000;

interface Version {
  digest: string;
  text: string;
  format: TextFormat;
}

export interface TextHost {
  text(): string;
  show(text: string): void;
}

// Not crypto.subtle, which a page has only on localhost or under HTTPS.
const digestOf = (bytes: Uint8Array): string => bytesToHex(sha256(bytes));

/** Undefined if there is no such file. */
export async function readVersion(path: string): Promise<Version | undefined> {
  const read = await unlessMissing(readStart(path, MAX_BYTES));
  if (!read) return undefined;
  if (read.isCut)
    throw new Error(`It is larger than ${formatBytes(MAX_BYTES)}, the most that can be edited here.`);
  const decoded = decodeText(read.bytes);
  if (!decoded) throw new Error("It is not text in UTF-8, so it cannot be edited here.");
  return { ...decoded, digest: digestOf(read.bytes) };
}

export class TextFile {
  /** What is on disk, where that is not what the text here began from. */
  readonly rival = signal<Version | "deleted" | undefined>(undefined);
  /** Reads and saves take turns, or a read that began before a save would pass for another's change. */
  private readonly inTurn = takingTurns();
  readonly draft: FileDraft;

  constructor(
    private readonly open: OpenDocument,
    /** It has no text if a draft began from a version that is gone. */
    private base: Omit<Version, "text"> & { text?: string },
    private readonly host: TextHost,
  ) {
    this.draft = new FileDraft(open.path);
  }

  edited(): void {
    const text = this.host.text();
    this.open.unsaved.value = text === this.base.text ? undefined : this.host.text;
    if (text === this.base.text) this.draft.discard();
    else this.draft.keep({ text, digest: this.base.digest });
  }

  /** Brings back what an earlier page left unsaved. `found` is the file as it was just read. */
  restoreDraft(found: Version): void {
    const draft = this.draft.takeOver();
    if (!draft || draft.text === found.text) {
      this.draft.discard();
      return;
    }
    if (draft.digest !== found.digest) {
      this.base = { digest: draft.digest, format: found.format };
      this.rival.value = found;
    }
    this.host.show(draft.text);
    notify(`“${this.open.path.peek()}” has its unsaved changes back. Undo shows the file as it is saved.`);
  }

  /** Takes in another's change, unless that would lose what was typed here. */
  refresh(): Promise<void> {
    return this.inTurn(() => this.look());
  }

  /** With `overRival`, it replaces the change that the person was told of, and still no later one. */
  save(overRival = false): Promise<void> {
    const rival = this.rival.peek();
    return this.inTurn(async () => {
      if (!overRival && !this.open.unsaved.peek()) return;
      const replaced = overRival && rival ? rival : this.base;
      const text = this.host.text();
      const body = encodeText(text, this.base.format);
      const headers: Record<string, string> =
        replaced === "deleted" ? { "If-None-Match": "*" } : { "If-Match": `"${replaced.digest}"` };
      await ensureFolder();
      try {
        await send(filePath(this.open.path.peek()), { method: "PUT", body, headers });
      } catch (error) {
        if (refusedWith(error, "conflict")) await this.look();
        if (!refusedWith(error, "conflict") || (!this.rival.peek() && this.open.unsaved.peek())) throw error;
        return;
      }
      this.settle({ text, digest: digestOf(body), format: this.base.format });
      revision.value += 1;
    });
  }

  takeRival(): void {
    const rival = this.rival.peek();
    if (typeof rival === "object") this.adopt(rival);
  }

  private async look(): Promise<void> {
    const found = await readVersion(this.open.path.peek());
    if (!found) this.rival.value = "deleted";
    else if (found.digest === this.base.digest) this.rival.value = undefined;
    else if (!this.open.unsaved.peek() || found.text === this.host.text()) this.adopt(found);
    else this.rival.value = found;
  }

  private adopt(version: Version): void {
    this.host.show(version.text);
    this.settle(version);
  }

  private settle(version: Version): void {
    this.base = version;
    this.rival.value = undefined;
    this.edited();
  }
}
