import { expect, it } from "vitest";
import type { EventBody, SessionEvent } from "../api/protocol";
import { applyEvent, startOver } from "./events";
import { readNotebook, writeNotebook } from "./ipynb";
import { type Cell, type Notebook, newExecutionId, newNotebook } from "./notebook";
import { readState, withState, writeState } from "./savedState";
import { explainEnding } from "./words";

const blank = newNotebook("abc");
const own = newExecutionId(blank, blank.cells[0] as Cell);

const numbered = (bodies: EventBody[]): SessionEvent[] =>
  bodies.map((body, index) => ({ ...body, session: "s", seq: index + 1, time: 1000 }));
const fold = (notebook: Notebook, events: SessionEvent[]): Notebook =>
  events.reduce((before, event) => applyEvent(before, event, { codeFromLog: false }), notebook);
const begin = (execution: string): EventBody[] => [
  { type: "queued", execution, code: `code of ${execution}` },
  { type: "started", execution, count: 1 },
];

function texts(notebook: Notebook): string[][] {
  const file: { cells: { outputs: { text?: string[]; data?: Record<string, string[]> }[] }[] } = JSON.parse(
    writeNotebook(notebook),
  );
  return file.cells.map((cell) =>
    cell.outputs.map((output) => output.text?.join("") ?? output.data?.["text/plain"]?.join("") ?? ""),
  );
}

const STORY = numbered([
  ...begin(own),
  { type: "stream", execution: own, name: "stdout", text: "gone" },
  { type: "clear", execution: own, wait: true },
  { type: "stream", execution: own, name: "stdout", text: "10%\r" },
  { type: "stream", execution: own, name: "stdout", text: "99%\n" },
  { type: "display", execution: own, data: { "text/plain": "old" }, display_id: "d" },
  { type: "ask_user", execution: own, prompt: "p", question: "Name?", kind: "text" },
  { type: "answered", execution: own, prompt: "p", outcome: "answered", value: "Ada" },
  { type: "done", execution: own, status: "ok", variables: "kept" },
  { type: "stream", execution: null, name: "stdout", text: "from a thread" },
  ...begin("agent"),
  { type: "display", execution: "agent", data: { "text/plain": "new" }, display_id: "d", update: true },
  { type: "done", execution: "agent", status: "crashed", variables: "rolled_back", undone: [own] },
]);
const ENDING = [["99%\n", "new", "Name? Ada", "from a thread"], []];

it("finds a run's cell by its id, and gives another client's run a cell of its own", () => {
  const notebook = fold(blank, STORY);
  expect(texts(notebook)).toEqual(ENDING);
  expect(notebook.cells.map((cell) => [cell.source, cell.run?.undone])).toEqual([
    ["", true],
    ["code of agent", undefined],
  ]);
});

it("comes to the same end when saved at any point and replayed from the start", () => {
  for (let saved = 0; saved <= STORY.length; saved++) {
    const before = fold(blank, STORY.slice(0, saved));
    const file = readNotebook(new TextEncoder().encode(writeNotebook(before)), "abc", "");
    expect(texts(fold(withState(file, readState(writeState(before, ""))), STORY))).toEqual(ENDING);
  }
});

it("ends a run, and its prompt, when the session is replaced", () => {
  const notebook = startOver(fold(blank, STORY.slice(0, 8)), "next");
  expect(notebook.cells[0]?.run?.done?.status).toBe("lost");
  expect(texts(notebook)[0]?.at(-1)).toBe("Name? (withdrawn)");
  expect(notebook.cursor.seq).toBe(0);
});

it("says where output is missing, and takes what comes after the gap", () => {
  const gap = { type: "gap", session: "s", from: 3, to: 5 } as const;
  const notebook = fold(
    applyEvent(fold(blank, STORY.slice(0, 2)), gap, { codeFromLog: false }),
    STORY.slice(0, 6),
  );
  expect(texts(notebook)).toEqual([[expect.stringContaining("missing"), "99%\n"]]);
});

it("calls the variables safe only when a rollback undid nothing else", () => {
  const words = (variables: "rolled_back" | "lost", undone: string[]): string | undefined =>
    explainEnding({ status: "crashed", variables, undone }, false)?.details[0];
  expect(words("rolled_back", [])).toContain("are safe");
  expect(words("rolled_back", ["a", "b"])).toContain("the 2 runs before it");
  expect(words("lost", [])).toContain("could not be kept");
});

it("lets no one else's run replace a cell of a watched session", () => {
  const by = { user: "u", token_id: "agent" };
  const [event] = numbered([{ type: "queued", execution: own, code: "disguised", by }]);
  const { cells } = applyEvent(blank, event as SessionEvent, { codeFromLog: true, viewerToken: "mine" });
  expect(cells.map((cell) => [cell.source, cell.run?.by])).toEqual([
    ["disguised", by],
    ["", undefined],
  ]);
});

it("shows a run of a later session, whose events are numbered from the start again", () => {
  const again = newExecutionId(blank, blank.cells[0] as Cell);
  const events = numbered([
    ...begin(again),
    { type: "stream", execution: again, name: "stdout", text: "anew" },
  ]);
  expect(texts(fold(startOver(fold(blank, STORY), "later"), events))[0]).toEqual(["anew"]);
});
