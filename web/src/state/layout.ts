// Choices about the page's look, which this browser remembers.
import { type Signal, signal } from "@preact/signals";

export type Panel = "notebooks" | "sessions" | "files" | "variables" | "outline" | "inbox";

function remembered<Value extends string>(name: string, initial: Value): Signal<Value> {
  const key = `kernelgate/${name}`;
  const value = signal(initial);
  try {
    value.value = (localStorage.getItem(key) as Value | null) ?? initial;
    localStorage.setItem(key, value.value);
    value.subscribe((next) => localStorage.setItem(key, next));
  } catch {
    // Storage is forbidden or full, so the choice lasts as long as the page.
  }
  return value;
}

// On a phone a panel covers the notebook, so it starts closed.
const isNarrow = (): boolean => innerWidth < 760;
export const panel: Signal<Panel | ""> = isNarrow() ? signal("") : remembered<Panel | "">("panel", "");
export const theme = remembered<"system" | "light" | "dark">("theme", "system");
export const lineNumbers = remembered<"on" | "off">("line-numbers", "off");
export const width = remembered<"reading" | "full">("width", "reading");

export function makeRoomForDocument(): void {
  if (isNarrow()) panel.value = "";
}

export function applyTheme(): void {
  const systemDark = matchMedia("(prefers-color-scheme: dark)");
  const apply = (): void => {
    const system = systemDark.matches ? "dark" : "light";
    document.documentElement.dataset.theme = theme.peek() === "system" ? system : theme.peek();
  };
  systemDark.addEventListener("change", apply);
  theme.subscribe(apply);
}
