// Changes JSON text only where its value has changed. The rest stays as it was written, with its spacing, the
// order of its keys, and numbers that JavaScript would round or spell differently.
import { isObject, type Json } from "../api/protocol";

interface Style {
  /** "" for a file that is all on one line. */
  newline: string;
  indent: string;
  escapes: boolean;
}

/** Tells which item of a list, before a change, another one came from. */
export type Identify = (item: unknown) => unknown;

/** Plain indexing would find a `constructor` in every object. */
const own = (object: Json, key: string): unknown => (Object.hasOwn(object, key) ? object[key] : undefined);

export function sameValue(left: unknown, right: unknown): boolean {
  if (left === right) return true;
  if (Array.isArray(left) && Array.isArray(right))
    return left.length === right.length && left.every((item, index) => sameValue(item, right[index]));
  if (!isObject(left) || !isObject(right)) return false;
  return Object.keys({ ...left, ...right }).every((key) => sameValue(own(left, key), own(right, key)));
}

function endOfString(text: string, start: number): number {
  for (let quote = text.indexOf('"', start + 1); ; quote = text.indexOf('"', quote + 1)) {
    let slashes = 0;
    while (text[quote - 1 - slashes] === "\\") slashes += 1;
    if (slashes % 2 === 0) return quote + 1;
  }
}

/** The texts of a list's items, or of an object's keys and values in turn. It must be valid JSON. */
function split(text: string): string[] {
  const parts: string[] = [];
  const marks = /["[\]{},:]/g;
  let depth = 0;
  let start = 1;
  for (let match = marks.exec(text); match; match = marks.exec(text)) {
    const [mark] = match;
    if (mark === '"') marks.lastIndex = endOfString(text, match.index);
    else if (mark === "[" || mark === "{") depth += 1;
    else {
      if (depth === 1) {
        parts.push(text.slice(start, match.index).trim());
        start = match.index + 1;
      }
      if (mark === "]" || mark === "}") depth -= 1;
    }
  }
  return parts.filter(Boolean);
}

function styleOf(text: string): Style {
  const [, newline = "", indent = ""] = /^\{(\r?\n)([ \t]*)/.exec(text) ?? [];
  return { newline, indent, escapes: /\\u(?!00[0-7])[\da-f]{4}/i.test(text) && !/[^\0-\x7f]/.test(text) };
}

const escapeUnit = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;

class Patcher {
  constructor(
    private readonly style: Style,
    private readonly identify: Identify,
  ) {}

  private lineAt(depth: number): string {
    return this.style.newline + this.style.indent.repeat(depth);
  }

  private fresh(value: unknown, depth: number): string {
    const text = JSON.stringify(value, null, this.style.indent).replaceAll("\n", this.lineAt(depth));
    return this.style.escapes ? text.replace(/[^\0-\x7f]/g, escapeUnit) : text;
  }

  private enclose(brackets: string, parts: string[], depth: number): string {
    const inside = parts.map((part) => this.lineAt(depth + 1) + part).join(",");
    return parts.length ? brackets[0] + inside + this.lineAt(depth) + brackets[1] : brackets;
  }

  private list(texts: string[], before: unknown[], after: unknown[], depth: number): string {
    const places = new Map(before.map((item, index) => [this.identify(item), index]));
    const items = after.map((item, index) => {
      const place = sameValue(before[index], item) ? index : places.get(this.identify(item));
      return this.value(place === undefined ? undefined : texts[place], before[place ?? -1], item, depth + 1);
    });
    return this.enclose("[]", items, depth);
  }

  private object(parts: string[], before: Json, after: Json, depth: number): string {
    const written = new Map<string, [key: string, value: string]>();
    for (let at = 0; at < parts.length; at += 2)
      written.set(JSON.parse(parts[at] as string), parts.slice(at, at + 2) as [string, string]);
    const keys = [...written.keys()];
    const wasSorted = keys.every((key, index) => index === 0 || (keys[index - 1] as string) < key);
    keys.push(
      ...Object.keys(after).filter(
        (key) => !written.has(key) && !sameValue(own(before, key), own(after, key)),
      ),
    );
    const members = (wasSorted ? keys.sort() : keys)
      .filter((key) => own(after, key) !== undefined || own(before, key) === undefined)
      .map((key) => {
        const [name = this.fresh(key, 0), text] = written.get(key) ?? [];
        return `${name}:${this.style.newline && " "}${this.value(text, own(before, key), own(after, key), depth + 1)}`;
      });
    return this.enclose("{}", members, depth);
  }

  value(text: string | undefined, before: unknown, after: unknown, depth: number): string {
    if (text !== undefined && sameValue(before, after)) return text;
    if (text?.[0] === "{" && isObject(before) && isObject(after))
      return this.object(split(text), before, after, depth);
    if (text?.[0] === "[" && Array.isArray(before) && Array.isArray(after)) {
      const texts = split(text);
      if (texts.length === before.length) return this.list(texts, before, after, depth);
    }
    return this.fresh(after, depth);
  }
}

/**
 * `before` is what `text` was understood as. It may fill in defaults and leave out unknown members: neither is
 * a change.
 */
export function patchText(text: string, before: Json, after: Json, identify: Identify): string {
  const [start, end] = [text.indexOf("{"), text.lastIndexOf("}") + 1];
  const root = text.slice(start, end);
  const patched = new Patcher(styleOf(root), identify).value(root, before, after, 0);
  return text.slice(0, start) + patched + text.slice(end);
}
