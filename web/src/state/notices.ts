// Short messages and the questions that the page itself asks.
import { signal } from "@preact/signals";
import { Refusal } from "../api/protocol";

export interface Notice {
  text: string;
  tone: "info" | "warning" | "danger";
  link?: { label: string; href: string };
}

export interface Confirmation {
  title: string;
  text: string;
  action: string;
  settle(agreed: boolean): void;
}

const MAX_NOTICES = 4;
const SHOWN_MS = 5000;

export const notices = signal<readonly Notice[]>([]);
export const confirmation = signal<Confirmation | undefined>(undefined);
export const dialog = signal<"palette" | "share" | "tokens" | undefined>(undefined);

export function dismiss(notice: Notice): void {
  notices.value = notices.value.filter((other) => other !== notice);
}

/** Good news goes away by itself; the rest stays until it is dismissed. */
export function notify(text: string, tone: Notice["tone"] = "info", link?: Notice["link"]): void {
  const notice = { text, tone, link };
  notices.value = [...notices.peek().filter((other) => other.text !== text), notice].slice(-MAX_NOTICES);
  if (tone === "info" && !link) setTimeout(() => dismiss(notice), SHOWN_MS);
}

export function describeError(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  const sentence = message.charAt(0).toUpperCase() + message.slice(1) + (/[.?!]$/.test(message) ? "" : ".");
  return error instanceof Refusal && error.code === "policy" && error.hint
    ? `${sentence} ${error.hint}`
    : sentence;
}

/** Runs something that the user asked for, and tells them if it fails. */
export async function attempt(what: string, action: () => unknown): Promise<void> {
  try {
    await action();
  } catch (error) {
    notify(`Could not ${what}. ${describeError(error)}`, "danger");
  }
}

export function confirm(title: string, text: string, action: string): Promise<boolean> {
  return new Promise((resolve) => {
    const settle = (agreed: boolean): void => {
      confirmation.value = undefined;
      resolve(agreed);
    };
    confirmation.value = { title, text, action, settle };
  });
}
