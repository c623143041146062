// A button that is clicked would keep the keyboard, and each later space or Enter would press it again.
import { editing } from "../state/selection";
import { noteAnswer } from "./focus";

const PASSING_BUTTONS =
  ":is(.tools, .top, .rail, .banner, .notice, .gutter, .cell-tools, .cell-status, .cell-outputs, .unvetted) > button";

let cameFrom: EventTarget | null = null;

function noteFocusIn({ target, relatedTarget }: FocusEvent): void {
  cameFrom = relatedTarget;
  if (!(target as Element).closest(".cell")) editing.value = false;
}

/** Runs before the button's own action, which may then move the focus as it likes. */
function giveBack(event: MouseEvent): void {
  const button = (event.target as Element).closest(PASSING_BUTTONS);
  // A press from the keyboard has no `detail`, and that person has chosen where the focus is.
  if (!button || !event.detail || button !== document.activeElement) return;
  // After a tap, an editor would bring up the phone's keyboard.
  const byTouch = (event as PointerEvent).pointerType === "touch";
  const editor =
    !byTouch && cameFrom instanceof HTMLElement && cameFrom.matches(".cm-content") ? cameFrom : null;
  const next =
    button.closest<HTMLElement>(".cell") ??
    editor ??
    document.querySelector<HTMLElement>(".cell[aria-current]");
  next?.focus({ preventScroll: true });
  if (button.closest(".tools")) noteAnswer();
}

export function keepKeyboardInCells(): void {
  addEventListener("focusin", noteFocusIn);
  addEventListener("click", giveBack, true);
}
