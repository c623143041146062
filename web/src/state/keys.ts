// Turns key presses into commands. Letters act only when a cell itself has the focus, never in a field.
import { type Command, commands, isAvailable, perform } from "./commands";
import { frontDocument } from "./documents";

const CHORD_MS = 1000;
const isMac = /Mac|iPhone|iPad/.test(navigator.platform);

const SYMBOLS: Record<string, string> = {
  Mod: isMac ? "⌘" : "Ctrl",
  Alt: isMac ? "⌥" : "Alt",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Escape: "Esc",
};

export const showKeys = (keys: string): string => keys.replace(/\w+/g, (word) => SYMBOLS[word] ?? word);

function nameOf(event: KeyboardEvent): string {
  // On a layout without Latin letters, the key's position stands for its letter.
  const latin = /^[ -~]/.test(event.key) ? event.key : event.code.replace("Key", "");
  const key = latin === "_" ? "-" : latin.length === 1 ? latin.toUpperCase() : latin;
  const held = [(event.ctrlKey || event.metaKey) && "Mod", event.altKey && "Alt", event.shiftKey && "Shift"];
  return [...held.filter(Boolean), key].join("+");
}

function modeAt(target: Element): "edit" | "command" | "elsewhere" {
  // Keys must not act on cells that are out of sight.
  if (frontDocument.peek()) return "elsewhere";
  if (target.matches(".cm-content")) return "edit";
  return target.matches(".cell, main, body") ? "command" : "elsewhere";
}

function worksIn(command: Command, mode: ReturnType<typeof modeAt>): boolean {
  if (command.mode === "anywhere") return true;
  return command.mode === "either" ? mode !== "elsewhere" : (command.mode ?? "command") === mode;
}

let previous = { name: "", time: 0 };

function onKey(event: KeyboardEvent): void {
  if (event.defaultPrevented || event.isComposing || !event.key || document.querySelector("dialog[open]"))
    return;
  const name = nameOf(event);
  const mode = modeAt(event.target as Element);
  // A key held down is not a key pressed twice.
  const chord = !event.repeat && event.timeStamp - previous.time < CHORD_MS ? `${previous.name} ${name}` : "";
  const command = Object.values(commands).find(
    (candidate) =>
      candidate.keys?.some((keys) => keys === name || keys === chord) &&
      worksIn(candidate, mode) &&
      isAvailable(candidate),
  );
  previous = { name: command || mode !== "command" ? "" : name, time: event.timeStamp };
  if (!command) return;
  event.preventDefault();
  perform(command);
}

export const startKeys = (): void => document.addEventListener("keydown", onKey);
