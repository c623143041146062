// A question from a session: a form while it is open, and one line once it is answered.
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Prompt } from "../api/protocol";
import type { PromptRecord } from "../model/notebook";
import { describeActor, describeValue, formatSeconds } from "../model/words";
import { answer, mayAnswer } from "../state/inbox";
import { describeError } from "../state/notices";
import { viewer } from "../state/page";
import { openPrompts } from "../state/session";
import { useNow } from "./hooks";
import { PromptButtons, PromptFields, PromptSubject, readAnswer } from "./PromptFields";

const TYPING_PAUSE_MS = 1500;
const HEADINGS: Partial<Record<Prompt["kind"], string>> = {
  approval: "Approval needed",
  tool: "Tool call",
  secret: "Secret · never saved",
};

let typedAt = Number.NEGATIVE_INFINITY;
addEventListener("input", () => (typedAt = performance.now()), true);
addEventListener(
  "keydown",
  ({ key, shiftKey, ctrlKey, metaKey, altKey, target }) => {
    const sends = shiftKey || ctrlKey || metaKey || altKey || (target as Element).closest(".prompt");
    if (key === "Enter" && sends) typedAt = Number.NEGATIVE_INFINITY;
  },
  true,
);

/** Keys meant for something else must not become an answer, so a prompt never takes the focus from a typist. */
function takeFocus(form: HTMLFormElement, kind: Prompt["kind"]): void {
  if (performance.now() - typedAt < TYPING_PAUSE_MS || document.activeElement?.closest(".prompt, dialog"))
    return;
  // For the same reason, one stray Enter must not approve code: the form itself takes the focus.
  const preferred = form.querySelector<HTMLElement>("input:checked, [data-default]");
  const target = kind === "approval" ? form : (preferred ?? form.querySelector<HTMLElement>("input, button"));
  target?.focus({ preventScroll: true });
  form.scrollIntoView({ block: "nearest" });
}

function TimeLeft({ prompt, expiresAt }: { prompt: Prompt; expiresAt: number }) {
  const left = Math.max(0, expiresAt - useNow(250));
  return (
    <span class="time-left" role="timer">
      <progress max={expiresAt - prompt.time} value={left} aria-hidden="true" />
      {formatSeconds(Math.ceil(left / 1000))} left
    </span>
  );
}

export function PromptForm({ prompt, focused }: { prompt: Prompt; focused: boolean }) {
  const labelId = useId();
  const form = useRef<HTMLFormElement>(null);
  const [problem, setProblem] = useState("");
  const sending = useRef(false);
  const allowed = mayAnswer(prompt);

  useLayoutEffect(() => {
    const element = form.current as HTMLFormElement;
    const before = document.activeElement;
    if (focused && allowed && prompt.kind !== "tool") takeFocus(element, prompt.kind);
    return () => {
      const back = before?.isConnected && before !== document.body ? before : element.closest(".cell, aside");
      if (element.contains(document.activeElement))
        (back as HTMLElement | null)?.focus({ preventScroll: true });
    };
  }, []);

  const reply = async (message: Parameters<typeof answer>[1]): Promise<void> => {
    if (sending.current) return;
    sending.current = true;
    await answer(prompt, message).catch((error) => setProblem(describeError(error)));
    sending.current = false;
  };
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    const pressed = (event.submitter as HTMLButtonElement | null)?.value;
    const value = readAnswer(prompt, new FormData(form.current as HTMLFormElement), pressed);
    if (value instanceof Error) setProblem(value.message);
    else void reply({ value });
  };
  const leave = (event: KeyboardEvent): void => {
    if (event.key === "Escape") form.current?.closest<HTMLElement>(".cell")?.focus();
  };

  return (
    <form
      ref={form}
      class="prompt"
      aria-labelledby={labelId}
      tabIndex={-1}
      onSubmit={submit}
      onKeyDown={leave}
    >
      <div class="prompt-top">
        <span class="prompt-kind">{HEADINGS[prompt.kind] ?? "Waiting for an answer"}</span>
        {prompt.expires_at ? <TimeLeft prompt={prompt} expiresAt={prompt.expires_at} /> : null}
      </div>
      <p id={labelId} class="question">
        {prompt.question.trim() || "Input"}
      </p>
      <PromptSubject prompt={prompt} />
      {allowed ? (
        <>
          <PromptFields prompt={prompt} labelId={labelId} />
          <PromptButtons prompt={prompt} decline={() => reply({ decline: true })} />
        </>
      ) : (
        <p class="remark">
          {prompt.options ? `${prompt.options.join(" · ")}. ` : ""}You can watch this, but not answer it.
        </p>
      )}
      {problem && (
        <p class="problem" role="alert">
          {problem}
        </p>
      )}
    </form>
  );
}

export function PromptInCell({ record }: { record: PromptRecord }) {
  const open = record.answer ? undefined : openPrompts.value.get(record.prompt);
  if (open) return <PromptForm prompt={open} focused />;
  const by = record.answer?.by;
  return (
    <p class="answered">
      <span class="asked">{record.question}</span>{" "}
      <strong>{record.answer && describeValue(record.kind, record.answer)}</strong>{" "}
      {by && viewer.value && <span class="by">answered by {describeActor(by, viewer.value)}</span>}
    </p>
  );
}
