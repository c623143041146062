// Completion and help from the live kernel.
import {
  acceptCompletion,
  autocompletion,
  type CompletionContext,
  type CompletionResult,
  completeAnyWord,
  insertCompletionText,
  startCompletion,
} from "@codemirror/autocomplete";
import { indentLess, indentMore } from "@codemirror/commands";
import { type Extension, StateEffect, StateField, type Text } from "@codemirror/state";
import { type EditorView, keymap, showTooltip, type Tooltip } from "@codemirror/view";
import { type Json, refusedWith } from "../api/protocol";
import { request } from "../api/socket";
import { ansiToHtml } from "../render/ansi";
import { describeError } from "../state/notices";
import { ensureSession } from "../state/session";

/** The protocol counts code points; JavaScript counts UTF-16 units. */
const toCodePoints = (text: string, offset: number): number => [...text.slice(0, offset)].length;
const toOffset = (text: string, codePoints: number): number => [...text].slice(0, codePoints).join("").length;

async function ask<Reply>(type: string, code: string, offset: number): Promise<Reply> {
  return request<Reply>(type, { session: await ensureSession(), code, cursor: toCodePoints(code, offset) });
}

/** The text in which Tab was last pressed. A list that typing narrows to one match must not insert it. */
let tabbedIn: Text | undefined;

function completeAtTab(view: EditorView): boolean {
  tabbedIn = view.state.doc;
  return startCompletion(view);
}

async function complete(context: CompletionContext): Promise<CompletionResult | null> {
  const code = context.state.doc.toString();
  try {
    const reply = await ask<{ matches: string[]; start: number; end: number; more?: number }>(
      "complete",
      code,
      context.pos,
    );
    const heading = reply.more ? { section: `${reply.more} more are not listed; keep typing` } : {};
    const options = reply.matches.map((label, index) => ({
      label,
      ...heading,
      sortText: String(index).padStart(6, "0"),
    }));
    const result = { from: toOffset(code, reply.start), to: toOffset(code, reply.end), options };
    const { view } = context;
    if (reply.matches.length === 1 && view && view.state.doc === tabbedIn && !context.aborted) {
      view.dispatch(insertCompletionText(view.state, reply.matches[0] as string, result.from, result.to));
      return null;
    }
    // A name such as \alpha completes to its symbol, which CodeMirror would filter out as no match.
    if (code[result.from] === "\\") return { ...result, filter: false };
    // Only a whole list can be narrowed here; otherwise each letter asks the kernel again.
    return reply.more ? result : { ...result, validFor: /^[\w.%]*\w$/ };
  } catch {
    // The kernel is busy or out of reach; the cell's own words are better than nothing.
    return completeAnyWord(context);
  }
}

const setHelp = StateEffect.define<Tooltip | null>();

const help = StateField.define<Tooltip | null>({
  create: () => null,
  update(tooltip, transaction) {
    for (const effect of transaction.effects) if (effect.is(setHelp)) return effect.value;
    return transaction.docChanged || transaction.selection ? null : tooltip;
  },
  provide: (field) => showTooltip.from(field),
});

async function helpText(code: string, offset: number): Promise<string> {
  try {
    const { found, data } = await ask<{ found: boolean; data: Json }>("inspect", code, offset);
    return found ? String(data["text/plain"]) : "No help here. Has the cell that defines it been run?";
  } catch (error) {
    return refusedWith(error, "conflict")
      ? "Help comes from the kernel, which is busy."
      : describeError(error);
  }
}

async function showHelp(view: EditorView): Promise<void> {
  const { doc, selection } = view.state;
  const text = await helpText(doc.toString(), selection.main.head);
  if (view.state.doc !== doc || !view.hasFocus) return;
  const dom = Object.assign(document.createElement("pre"), {
    className: "help",
    role: "status",
    tabIndex: 0,
  });
  dom.innerHTML = ansiToHtml(text);
  view.dispatch({ effects: setHelp.of({ pos: selection.main.head, create: () => ({ dom }) }) });
}

export function closeHelp(view: EditorView): boolean {
  if (!view.state.field(help, false)) return false;
  view.dispatch({ effects: setHelp.of(null) });
  return true;
}

/** While help that does not fit is open, these keys scroll it. */
const scrollHelp =
  (pages: number) =>
  (view: EditorView): boolean => {
    const box = view.dom.querySelector(".help");
    if (!box || box.scrollHeight <= box.clientHeight) return false;
    box.scrollBy(0, pages * box.clientHeight);
    return true;
  };

function followsText({ state }: EditorView): boolean {
  const { head, empty } = state.selection.main;
  return empty && state.sliceDoc(state.doc.lineAt(head).from, head).trim() !== "";
}

function helpOrOutdent(view: EditorView): boolean {
  if (!followsText(view)) return indentLess(view);
  void showHelp(view);
  return true;
}

export const kernelAssistance: Extension = [
  help,
  autocompletion({ override: [complete], activateOnTyping: false, icons: false, interactionDelay: 0 }),
  keymap.of([
    {
      key: "Tab",
      run: (view) => acceptCompletion(view) || (followsText(view) ? completeAtTab(view) : indentMore(view)),
      shift: helpOrOutdent,
    },
    { key: "Escape", run: closeHelp },
    { key: "ArrowDown", run: scrollHelp(0.15) },
    { key: "ArrowUp", run: scrollHelp(-0.15) },
    { key: "PageDown", run: scrollHelp(0.9) },
    { key: "PageUp", run: scrollHelp(-0.9) },
  ]),
];
