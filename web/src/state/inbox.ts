// The open prompts of all of the user's sessions, and the ways of saying that one waits.
import { computed, effect, signal } from "@preact/signals";
import { call } from "../api/http";
import type { Prompt } from "../api/protocol";
import { listen, request } from "../api/socket";
import { can, notebookName, place, sessionName, viewer } from "./page";
import { busy, hasSession, openPrompts } from "./session";
import { loadTitles, sessionTitle } from "./titles";

const POLL_MS = 3000;

const listed = signal<readonly Prompt[]>([]);
const leftOut = signal(0);
export const notificationsAllowed = signal(globalThis.Notification?.permission ?? "denied");

export const promptKey = (prompt: Prompt): string => `${prompt.session}/${prompt.prompt}`;

/** The page hears of its own session's prompts at once; the listing only adds the others. */
export const inbox = computed(() => {
  const elsewhere = listed.value.filter(({ session }) => !hasSession.value || session !== sessionName.value);
  return [...openPrompts.value.values(), ...elsewhere].sort((left, right) => left.time - right.time);
});

/** How many are too large for the listing, besides those that the page has from its own session. */
export const unlisted = computed(() => {
  const keys = new Set(listed.value.map(promptKey));
  const known = [...openPrompts.value.values()].filter((prompt) => !keys.has(promptKey(prompt)));
  return Math.max(0, leftOut.value - known.length);
});

export const listPrompts = (): Promise<{ prompts: Prompt[]; more?: number }> => call("GET", "v1/prompts");

export function mayAnswer({ kind }: Prompt): boolean {
  if (kind === "approval") return can("approve");
  return can(kind === "tool" ? "execute" : "answer");
}

async function refresh(): Promise<void> {
  if (!viewer.peek()) return;
  try {
    const { prompts, more = 0 } = await listPrompts();
    if (prompts.some(({ session }) => session.startsWith("notebook-"))) await loadTitles().catch(() => {});
    listed.value = prompts;
    leftOut.value = more;
  } catch {
    // The connection's state is already on show, and the next poll tries again.
  }
}

export type Reply = { value: unknown } | { value_json: string } | { decline: true };

export async function answer(prompt: Prompt, reply: Reply): Promise<void> {
  await request("answer", { session: prompt.session, prompt: prompt.prompt, ...reply });
  listed.value = listed.value.filter((other) => promptKey(other) !== promptKey(prompt));
}

export async function allowNotifications(): Promise<void> {
  notificationsAllowed.value = await Notification.requestPermission();
}

function show(prompt: Prompt): Notification | undefined {
  if (notificationsAllowed.peek() !== "granted" || document.hasFocus() || !mayAnswer(prompt))
    return undefined;
  try {
    // The tag makes one notification of those that several tabs raise.
    const options = { body: prompt.headline ?? prompt.question, tag: promptKey(prompt) };
    const notification = new Notification(`${sessionTitle(prompt.session)} is waiting for you`, options);
    notification.onclick = () => focus();
    return notification;
  } catch {
    // Phones allow notifications only from a service worker; the title still says it.
    return undefined;
  }
}

export function startInbox(): void {
  listen({ opened: refresh });
  const poll = (): void => void refresh().then(() => setTimeout(poll, POLL_MS));
  setTimeout(poll, POLL_MS);

  effect(() => {
    const name = place.value?.kind === "inbox" ? "Inbox" : notebookName.value;
    const count = inbox.value.length;
    const state = count ? `(${count}) Waiting for you · ` : busy.value ? "Running · " : "";
    document.title = `${state}${name} · kernelgate`;
  });

  let shown = new Map<string, Notification | undefined>();
  inbox.subscribe((prompts) => {
    const before = shown;
    shown = new Map();
    for (const prompt of prompts) {
      const key = promptKey(prompt);
      shown.set(key, before.has(key) ? before.get(key) : show(prompt));
    }
    for (const [key, notification] of before) if (!shown.has(key)) notification?.close();
  });
}
