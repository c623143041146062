// The one prompt that a notification's link names, and what has become of it.
import { signal } from "@preact/signals";
import { call, sessionPath } from "../api/http";
import { readLog } from "../api/log";
import { type Answer, type Prompt, refusedWith, type SessionSummary } from "../api/protocol";
import type { PromptLink } from "../model/promptLink";
import { inbox, listPrompts, type Reply } from "./inbox";
import { describeError } from "./notices";
import { can, viewer } from "./page";

export type Finding =
  | { state: "loading" }
  | { state: "open"; prompt: Prompt }
  | { state: "problem"; reason: string }
  | { state: "another user's" }
  | { state: "gone" }
  /** The log may no longer have the prompt, or its answer. */
  | { state: "ended"; prompt?: Prompt; answer?: Answer; here?: boolean };

export const finding = signal<Finding>({ state: "loading" });

const isFinal = (): boolean => ["ended", "gone", "another user's"].includes(finding.peek().state);

async function searchLog({ session, seq }: PromptLink, last: number): Promise<Finding> {
  if (last < seq) return { state: "problem", reason: "The server has no record of this question." };
  let prompt: Prompt | undefined;
  let answer: Answer | undefined;
  await readLog(
    session,
    last,
    (event) => {
      if (event.type === "ask_user" && event.seq === seq) prompt = event;
      if (event.type === "answered" && event.prompt === prompt?.prompt) answer = event;
      return !prompt || answer !== undefined;
    },
    seq - 1,
  );
  return prompt && !answer ? { state: "open", prompt } : { state: "ended", prompt, answer };
}

async function lookUp(link: PromptLink): Promise<Finding> {
  if (link.user !== viewer.peek()?.user) return { state: "another user's" };
  try {
    const { incarnation, seq: last } = await call<SessionSummary>("GET", sessionPath(link.session));
    // A later session of the same name must not have its question taken for this one.
    if (!incarnation.startsWith(link.incarnation)) return { state: "gone" };
    // The inbox may not have been listed yet, and without the log nothing else could show that it is open.
    const { prompts, more } = can("watch") ? { prompts: inbox.peek(), more: 0 } : await listPrompts();
    const prompt = prompts.find(({ session, seq }) => session === link.session && seq === link.seq);
    if (prompt) return { state: "open", prompt };
    if (more)
      return { state: "problem", reason: "Too many large questions are waiting. Answer others first." };
    return can("watch") ? await searchLog(link, last) : { state: "ended" };
  } catch (error) {
    if (refusedWith(error, "not_found")) return { state: "gone" };
    // A passing fault must not take away a form that is half filled in.
    return finding.peek().state === "open"
      ? finding.peek()
      : { state: "problem", reason: describeError(error) };
  }
}

/** Looks now, and again whenever the inbox has been listed. */
export function followPromptLink(link: PromptLink): void {
  let looking = false;
  inbox.subscribe(async () => {
    if (looking || isFinal()) return;
    looking = true;
    const found = await lookUp(link);
    looking = false;
    if (!isFinal()) finding.value = found;
  });
}

/** The log cannot be relied on for this, since a program's session closes as soon as it is approved. */
export function noteOwnAnswer(prompt: Prompt, reply: Reply): void {
  const answer: Answer = "decline" in reply ? { outcome: "declined" } : { outcome: "answered", ...reply };
  finding.value = { state: "ended", prompt, answer, here: true };
}
