// What came before a prompt and what came of it, which the prompt itself does not say.
import { signal } from "@preact/signals";
import { call, sessionPath } from "../api/http";
import { readLog } from "../api/log";
import type { Answer, Prompt, SessionEvent, SessionSummary } from "../api/protocol";
import type { PromptRecord } from "../model/notebook";
import { emptyTerminal, terminalText, write } from "../model/terminal";
import { describeActor, describeValue } from "../model/words";
import { notebook, viewer } from "./page";
import { onEvent } from "./session";

const EVENTS_BEFORE = 50;
const LINES_BEFORE = 20;
const CHARACTERS_BEFORE = 4000;
const MAX_QUESTIONS = 500;

export interface Question {
  readonly record: PromptRecord;
  readonly time: number;
  /** The cell that had run last when it was asked. */
  readonly afterCell?: string;
}

/** Questions that a client asked by itself, from outside any cell. */
export const clientQuestions = signal<readonly Question[]>([]);

export function keepClientQuestions(): void {
  onEvent((event) => {
    if (event.type === "ask_user" && !event.execution) {
      const record = { prompt: event.prompt, question: event.headline ?? event.question, kind: event.kind };
      const afterCell = notebook.peek().cells.findLast((cell) => cell.run)?.id;
      clientQuestions.value = [...clientQuestions.peek(), { record, time: event.time, afterCell }].slice(
        -MAX_QUESTIONS,
      );
    } else if (event.type === "answered" && !event.execution) {
      clientQuestions.value = clientQuestions.peek().map((question) => {
        const { record } = question;
        const closes = record.prompt === event.prompt && !record.answer;
        return closes ? { ...question, record: { ...record, answer: event } } : question;
      });
    }
  });
}

/** The last lines that the cell printed before it asked, which often hold the real question. */
export async function printedBefore({ session, seq, execution, kind }: Prompt): Promise<string> {
  if (!execution || kind === "approval") return "";
  let terminal = emptyTerminal;
  const collect = (event: SessionEvent): void => {
    if (event.type === "stream" && event.execution === execution)
      terminal = write(terminal, event.text.slice(-CHARACTERS_BEFORE));
  };
  await readLog(session, seq - 1, collect, Math.max(0, seq - 1 - EVENTS_BEFORE));
  return terminalText(terminal)
    .trimEnd()
    .slice(-CHARACTERS_BEFORE)
    .split("\n")
    .slice(-LINES_BEFORE)
    .join("\n");
}

async function findAnswer({ session, seq, prompt }: Prompt): Promise<Answer | undefined> {
  const { seq: last } = await call<SessionSummary>("GET", sessionPath(session));
  let answer: Answer | undefined;
  const collect = (event: SessionEvent): void => {
    if (event.type === "answered" && event.prompt === prompt) answer = event;
  };
  await readLog(session, last, collect, seq);
  return answer;
}

export async function explainLateAnswer(prompt: Prompt): Promise<string> {
  const answer = await findAnswer(prompt).catch(() => undefined);
  const user = viewer.peek();
  const by = answer?.by && user ? `, by ${describeActor(answer.by, user)}` : "";
  const outcome = answer ? ` The answer that counted: ${describeValue(prompt.kind, answer)}${by}.` : "";
  return `Your answer came too late, and was not used.${outcome}`;
}
