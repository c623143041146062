// A question from a session: a form while it is open, and one line once it is answered.
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Prompt, refusedWith } from "../api/protocol";
import type { PromptRecord } from "../model/notebook";
import { describeActor, describeValue, formatSeconds } from "../model/words";
import { answer, mayAnswer, type Reply } from "../state/inbox";
import { describeError, notify } from "../state/notices";
import { notebook, viewer } from "../state/page";
import { explainLateAnswer } from "../state/promptHistory";
import { openPrompts } from "../state/session";
import { mayTakeFocus, noteAnswer } from "./focus";
import { useNow } from "./hooks";
import { Ansi } from "./outputs/Html";
import { PromptButtons, PromptFields, PromptSubject, readAnswer, reveal } from "./PromptFields";

const HEADINGS: Partial<Record<Prompt["kind"], string>> = {
  approval: "Approval needed",
  tool: "Tool call",
  secret: "Secret · masked in Variables, and left out of checkpoints",
};

function takeFocus(form: HTMLFormElement, { kind, execution }: Prompt): void {
  const ours = notebook.peek().cells.some(({ run }) => run && run.execution === execution && !run.by);
  if (!mayTakeFocus(ours)) return;
  // One stray Enter must not approve code: the form itself takes the focus.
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

/** `printed` is the output that led up to the question, where no cell shows it. */
export function PromptForm({
  prompt,
  focused,
  printed,
  answered,
}: {
  prompt: Prompt;
  focused: boolean;
  printed?: string;
  answered?: (reply: Reply) => void;
}) {
  const labelId = useId();
  const form = useRef<HTMLFormElement>(null);
  const [problem, setProblem] = useState("");
  const sending = useRef(false);
  const allowed = mayAnswer(prompt);

  useLayoutEffect(() => {
    const element = form.current as HTMLFormElement;
    const before = document.activeElement;
    if (focused && allowed && prompt.kind !== "tool") takeFocus(element, prompt);
    return () => {
      const back = before?.isConnected && before !== document.body ? before : element.closest(".cell, aside");
      if (element.contains(document.activeElement))
        (back as HTMLElement | null)?.focus({ preventScroll: true });
    };
  }, []);

  const reply = async (message: Reply): Promise<void> => {
    if (sending.current) return;
    sending.current = true;
    noteAnswer();
    try {
      await answer(prompt, message);
      answered?.(message);
    } catch (error) {
      // A notice, since the form is about to go.
      if (refusedWith(error, "conflict")) notify(await explainLateAnswer(prompt), "warning");
      else setProblem(describeError(error));
    }
    sending.current = false;
  };
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    const pressed = (event.submitter as HTMLButtonElement | null)?.value;
    const given = readAnswer(prompt, new FormData(form.current as HTMLFormElement), pressed);
    if (given instanceof Error) setProblem(given.message);
    else void reply(given);
  };
  const onKey = (event: KeyboardEvent): void => {
    const { key, target } = event;
    if (key === "Escape") form.current?.closest<HTMLElement>(".cell")?.focus();
    // A key that is held down was pressed for the question before this one.
    if (key === "Enter" && event.repeat) event.preventDefault();
    // Letters are meant for an editor, and so are the space and the Enter that will follow them.
    const isLetter = /^\S$/u.test(key) && !event.ctrlKey && !event.metaKey;
    if (isLetter && (target as Element).matches("button, [type=radio], [type=checkbox]"))
      form.current?.focus();
  };

  return (
    <form
      ref={form}
      class="prompt"
      aria-labelledby={labelId}
      tabIndex={-1}
      onSubmit={submit}
      onKeyDown={onKey}
    >
      <div class="prompt-top">
        <span class="prompt-kind">{HEADINGS[prompt.kind] ?? "Waiting for an answer"}</span>
        {prompt.by && viewer.value && (
          <span class="asker">asked by {describeActor(prompt.by, viewer.value)}</span>
        )}
        {prompt.expires_at ? <TimeLeft prompt={prompt} expiresAt={prompt.expires_at} /> : null}
      </div>
      {printed && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
        <div class="listing printed" tabIndex={0}>
          <Ansi text={printed} />
        </div>
      )}
      <p id={labelId} class="question">
        {(prompt.kind === "approval" ? reveal(prompt.headline ?? prompt.question) : prompt.question.trim()) ||
          "Input"}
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
