// Everything that a key, a button or the palette can do, in one table.
import { batch } from "@preact/signals";
import { cursorOffset } from "../editor/editor";
import * as actions from "./actions";
import { frontDocument, openTerminal } from "./documents";
import * as edit from "./editing";
import { openFind } from "./find";
import { lineNumbers, theme, width } from "./layout";
import { attempt, dialog } from "./notices";
import { editable, keepsNotebooks, notebook, place, viewer } from "./page";
import { undoRun } from "./rewind";
import { interrupt } from "./runner";
import { saveNow } from "./saver";
import { activeIndex, range, select } from "./selection";
import { hasSession, sessionState } from "./session";

export interface Command {
  label: string;
  run(): unknown;
  /** Such as "Mod+S" (Ctrl, or Cmd on a Mac) and "D D". */
  keys?: string[];
  /** Where the keys work; by default only in command mode. */
  mode?: "edit" | "either" | "anywhere";
  /** By default, whenever the notebook can be edited. */
  when?(): boolean;
}

const always = (): boolean => true;
const live = (): boolean => editable.value && hasSession.value;
const cells = () => notebook.value.cells;
const step = (by: number, extend = false): void => select(activeIndex.value + by, { extend });

function selectAll(): void {
  select(0);
  select(cells().length - 1, { extend: true });
}

function cut(): void {
  edit.copy();
  edit.remove();
}

function toggleTheme(): void {
  theme.value = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
}

const set = <Value>(target: { value: Value }, value: Value): void => {
  target.value = value;
};

const heading = (level: number): Command => ({
  label: `Change to heading ${level}`,
  keys: [String(level)],
  run: () => edit.setHeading(level),
});

/** These are not offered while a file or the terminal hides the cells. */
function onCells<Name extends string>(group: Record<Name, Command>): Record<Name, Command> {
  const guarded = Object.entries<Command>(group).map(([name, command]) => [
    name,
    { ...command, when: () => !frontDocument.value && isAvailable(command) },
  ]);
  return Object.fromEntries(guarded);
}

const save = (): Promise<void> => frontDocument.value?.save?.() ?? saveNow();

const table = {
  ...onCells({
    runAndAdvance: {
      label: "Run and go to the next cell",
      keys: ["Shift+Enter"],
      mode: "either",
      run: () => edit.runSelected("advance"),
    },
    runInPlace: { label: "Run", keys: ["Mod+Enter"], mode: "either", run: () => edit.runSelected("stay") },
    runAndInsert: {
      label: "Run and insert a cell below",
      keys: ["Alt+Enter"],
      mode: "either",
      run: () => edit.runSelected("insert"),
    },
    runAll: { label: "Run all", run: () => edit.run(cells()) },
    runAbove: { label: "Run all above", run: () => edit.run(cells().slice(0, range.value[0])) },
    runBelow: { label: "Run from here down", run: () => edit.run(cells().slice(range.value[0])) },
  }),
  undoRun: { label: "Undo the last run", keys: ["U U"], run: () => undoRun() },
  interrupt: { label: "Interrupt", keys: ["I I"], run: interrupt },
  restart: { label: "Restart", keys: ["0 0"], run: () => actions.confirmRestart(false) },
  restartAndRun: { label: "Restart and run all", run: () => actions.confirmRestart(true) },
  pause: {
    label: "Pause the session",
    run: actions.pause,
    when: () => live() && sessionState.value === "ready",
  },
  resume: {
    label: "Resume the session",
    run: actions.resume,
    when: () => live() && ["paused", "lost"].includes(sessionState.value),
  },
  fork: { label: "Fork the session", run: actions.fork, when: () => live() && !viewer.value?.session },
  close: {
    label: "Close the session",
    run: () => actions.closeSession(notebook.value.cursor.session),
    when: live,
  },
  terminal: { label: "Open a terminal", run: openTerminal },
  share: { label: "Share", run: () => set(dialog, "share") },

  ...onCells({
    edit: { label: "Edit the cell", keys: ["Enter"], run: () => select(activeIndex.value, { edit: true }) },
    leave: { label: "Leave the editor", keys: ["Escape"], mode: "edit", run: () => step(0), when: always },
    up: { label: "Select the cell above", keys: ["ArrowUp", "K"], run: () => step(-1), when: always },
    down: { label: "Select the cell below", keys: ["ArrowDown", "J"], run: () => step(1), when: always },
    extendUp: {
      label: "Extend the selection up",
      keys: ["Shift+ArrowUp", "Shift+K"],
      run: () => step(-1, true),
    },
    extendDown: {
      label: "Extend the selection down",
      keys: ["Shift+ArrowDown", "Shift+J"],
      run: () => step(1, true),
    },
    selectAll: { label: "Select all cells", keys: ["Mod+A"], run: selectAll },
    insertAbove: { label: "Insert a cell above", keys: ["A"], run: () => edit.insert(range.value[0]) },
    insertBelow: { label: "Insert a cell below", keys: ["B"], run: () => edit.insert(range.value[1]) },
    moveUp: { label: "Move up", keys: ["Mod+Shift+ArrowUp"], run: () => edit.moveTo(range.value[0] - 1) },
    moveDown: {
      label: "Move down",
      keys: ["Mod+Shift+ArrowDown"],
      run: () => edit.moveTo(range.value[1] + 1),
    },
    cut: { label: "Cut cells", keys: ["X"], run: cut },
    copy: { label: "Copy cells", keys: ["C"], run: edit.copy },
    paste: { label: "Paste cells below", keys: ["V"], run: () => edit.paste(range.value[1]) },
    pasteAbove: { label: "Paste cells above", keys: ["Shift+V"], run: () => edit.paste(range.value[0]) },
    remove: { label: "Delete cells", keys: ["D D"], run: edit.remove },
    undo: { label: "Undo a change to cells", keys: ["Z"], run: edit.undo },
    redo: { label: "Redo a change to cells", keys: ["Shift+Z"], run: edit.redo },
    toCode: { label: "Change to code", keys: ["Y"], run: () => edit.setType("code") },
    toMarkdown: { label: "Change to Markdown", keys: ["M"], run: () => edit.setType("markdown") },
    toRaw: { label: "Change to raw text", keys: ["R"], run: () => edit.setType("raw") },
    heading1: heading(1),
    heading2: heading(2),
    heading3: heading(3),
    heading4: heading(4),
    heading5: heading(5),
    heading6: heading(6),
    join: { label: "Merge cells", keys: ["Shift+M"], run: edit.join },
    split: {
      label: "Split the cell at the cursor",
      keys: ["Mod+Shift+-"],
      mode: "edit",
      run: () => edit.split(cursorOffset(document.querySelector(".cell[aria-current] .source"))),
    },
    find: { label: "Find and replace", keys: ["Mod+F"], mode: "either", run: openFind, when: always },
    clear: { label: "Clear the output", run: () => edit.clearOutputs(...range.value) },
    clearAll: { label: "Clear all outputs", run: () => edit.clearOutputs(0, cells().length) },
  }),

  save: { label: "Save", keys: ["Mod+S"], mode: "anywhere", run: save },
  create: { label: "New notebook", run: () => location.assign("./"), when: keepsNotebooks },
  import: { label: "Import a notebook", run: actions.chooseAndImport, when: keepsNotebooks },
  duplicate: {
    label: "Duplicate the notebook",
    run: actions.duplicate,
    when: () => keepsNotebooks() && place.value?.kind === "notebook",
  },
  keep: {
    label: "Save as a notebook",
    run: actions.keepAsNotebook,
    when: () => keepsNotebooks() && place.value?.kind === "session",
  },
  export: { label: "Download as .ipynb", run: actions.exportNotebook, when: always },
  exportScript: { label: "Download as .py", run: actions.exportScript, when: always },

  palette: {
    label: "Commands and keys",
    keys: ["Mod+K", "Mod+Shift+C"],
    mode: "anywhere",
    run: () => set(dialog, "palette"),
    when: always,
  },
  lineNumbers: {
    label: "Show or hide line numbers",
    keys: ["Shift+L"],
    run: () => set(lineNumbers, lineNumbers.value === "on" ? "off" : "on"),
    when: always,
  },
  width: {
    label: "Switch between reading and full width",
    run: () => set(width, width.value === "full" ? "reading" : "full"),
    when: always,
  },
  theme: { label: "Switch light and dark", run: toggleTheme, when: always },
  systemTheme: {
    label: "Follow the system's light and dark",
    run: () => set(theme, "system"),
    when: () => theme.value !== "system",
  },
  tokens: { label: "Tokens for agents", run: () => set(dialog, "tokens"), when: keepsNotebooks },
  signOut: {
    label: "Sign out",
    run: actions.signOut,
    when: () => Boolean(viewer.value?.signed_in || viewer.value?.sign_out_url),
  },
} satisfies Record<string, Command>;

export type CommandName = keyof typeof table;
export const commands: Record<CommandName, Command> = table;

export const isAvailable = (command: Command): boolean => command.when?.() ?? editable.value;

export function perform(command: Command): void {
  if (!isAvailable(command)) return;
  const what = command.label.charAt(0).toLowerCase() + command.label.slice(1);
  void attempt(what, () => batch(command.run));
}
