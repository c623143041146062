// When a form may take the keyboard. Keys meant for something else must not become an answer.

const TYPING_PAUSE_MS = 1500;
const EDITORS = ".cm-editor, textarea, iframe, select, input";

let typedAt = Number.NEGATIVE_INFINITY;
/** The person last ran a cell or answered, so the page chose where the focus is, and they did not. */
let waiting = false;

function noteTyping(): void {
  typedAt = performance.now();
  waiting = false;
}

function noteKey({ key, shiftKey, ctrlKey, metaKey, altKey, target }: KeyboardEvent): void {
  noteTyping();
  const sends = shiftKey || ctrlKey || metaKey || altKey || (target as Element).closest(".prompt");
  if (key === "Enter" && sends) noteAnswer();
}

export function noteAnswer(): void {
  typedAt = Number.NEGATIVE_INFINITY;
  waiting = true;
}

addEventListener("input", noteTyping, true);
addEventListener("keydown", noteKey, true);
addEventListener("pointerdown", () => (waiting = false), true);

/** `expected`: the question comes from a cell that this person ran. */
export function mayTakeFocus(expected: boolean): boolean {
  const focused = document.activeElement;
  if (performance.now() - typedAt < TYPING_PAUSE_MS || focused?.closest(".prompt, dialog")) return false;
  return (waiting && expected) || !focused?.closest(EDITORS);
}
