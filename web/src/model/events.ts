// How a session's events change the notebook. Pure, so a replay gives what watching live would have.
import type { Answer, Done, Gap, JobEvent, SessionEvent } from "../api/protocol";
import {
  type Cell,
  cellKey,
  cellKeyOf,
  includingRemoved,
  isActive,
  markUnvetted,
  NOTE_TYPE,
  type Notebook,
  newCell,
  type Output,
  PROMPT_TYPE,
  type PromptRecord,
  promptRecord,
  type RichOutput,
  type Run,
  withCell,
} from "./notebook";
import { withoutPlotlyLibrary } from "./plotly";
import { emptyTerminal, redraws, write } from "./terminal";
import { widgetIn } from "./widgets";
import { describeValue, formatBytes } from "./words";

type Of<Type> = SessionEvent & { type: Type };

export interface FoldOptions {
  /** The log is the only source of the cells, so an unedited cell shows the code that it last ran. */
  codeFromLog: boolean;
  /** The id of the token that this page signed in with. */
  viewerToken?: string;
}

function note(text: string): RichOutput {
  return { output_type: "display_data", data: { [NOTE_TYPE]: {}, "text/plain": text }, metadata: {} };
}

function promptOutput(record: PromptRecord): RichOutput {
  const text = `${record.question.trimEnd()} ${record.answer ? describeValue(record.kind, record.answer) : ""}`;
  return { output_type: "display_data", data: { [PROMPT_TYPE]: record, "text/plain": text }, metadata: {} };
}

const isOpenPrompt = (output: Output): boolean => {
  const record = promptRecord(output);
  return record !== undefined && !record.answer;
};

function cleared(cell: Cell): Cell {
  return {
    ...cell,
    outputs: cell.outputs.filter(isOpenPrompt),
    run: cell.run && { ...cell.run, clearBeforeNext: false },
  };
}

const readyForOutput = (cell: Cell): Cell => (cell.run?.clearBeforeNext ? cleared(cell) : cell);

function append(cell: Cell, output: Output): Cell {
  const ready = readyForOutput(cell);
  return { ...ready, outputs: [...ready.outputs, output] };
}

function print(cell: Cell, name: string, text: string): Cell {
  const ready = readyForOutput(cell);
  const { outputs } = ready;
  let index = outputs.length - 1;
  // Bars that redraw themselves stay where they are, even when the other stream has printed since.
  const before = outputs[index - 1];
  if (before?.output_type === "stream" && before.name === name && outputs[index]?.output_type === "stream") {
    if (ready.run?.redrawing || redraws(before.terminal, text)) index -= 1;
  }
  const run = ready.run && { ...ready.run, redrawing: index < outputs.length - 1 || undefined };
  const target = outputs[index];
  if (target?.output_type !== "stream" || target.name !== name) {
    return append({ ...ready, run }, { output_type: "stream", name, terminal: write(emptyTerminal, text) });
  }
  const changed = [...outputs];
  changed[index] = { output_type: "stream", name, terminal: write(target.terminal, text) };
  return { ...ready, run, outputs: changed };
}

function closePrompts(cell: Cell, answer: Answer, prompt?: string): Cell {
  const outputs = cell.outputs.map((output) => {
    const record = promptRecord(output);
    const closes = record && !record.answer && (prompt === undefined || record.prompt === prompt);
    return closes ? promptOutput({ ...record, answer }) : output;
  });
  return { ...cell, outputs };
}

export function finish(cell: Cell, done: Done): Cell {
  if (!cell.run) return cell;
  return { ...closePrompts(cell, { outcome: "cancelled" }), run: { ...cell.run, phase: "done", done } };
}

/** The gateway, or another tab, may have saved a run that this page has yet to read from the log. */
const alreadyShows = (run: Run, event: SessionEvent): boolean => event.seq <= (run.through ?? 0);

function applyToCell(cell: Cell, run: Run, event: Exclude<SessionEvent, JobEvent>): Cell {
  if (alreadyShows(run, event)) return cell;
  switch (event.type) {
    case "started": {
      const vetted = cell.source === run.code ? markUnvetted(cell, false) : cell;
      return { ...vetted, count: event.count, run: { ...run, phase: "running", startedAt: event.time } };
    }
    case "stream":
      return print(cell, event.name, event.text);
    case "display":
    case "result": {
      const data = withoutPlotlyLibrary(event.data);
      if (!data) return cell;
      const bundle = { data, metadata: event.metadata ?? {} };
      return event.type === "result"
        ? append(cell, { output_type: "execute_result", ...bundle, execution_count: cell.count })
        : append(cell, { output_type: "display_data", ...bundle, displayId: event.display_id });
    }
    case "clear":
      return event.wait ? { ...cell, run: { ...run, clearBeforeNext: true } } : cleared(cell);
    case "error":
      return append(cell, {
        output_type: "error",
        ename: event.ename,
        evalue: event.evalue,
        traceback: event.traceback,
      });
    case "truncated": {
      const text = `${formatBytes(event.bytes)} of output was dropped: the cell passed its output limit.`;
      return append(cell, note(text));
    }
    case "ask_user": {
      const question = event.headline ?? event.question;
      return append(cell, promptOutput({ prompt: event.prompt, question, kind: event.kind }));
    }
    case "answered": {
      const { outcome, value, value_json, by } = event;
      return closePrompts(cell, { outcome, value, value_json, by }, event.prompt);
    }
    case "done": {
      const { status, variables, undone, usage, error } = event;
      return finish(
        { ...cell, run: { ...run, through: event.seq } },
        { status, variables, undone, usage, error },
      );
    }
    case "comm":
    case "queued":
    case "status":
    case "rewound":
    case "points":
      return cell;
    default:
      // The protocol lets a newer server add events.
      event satisfies never;
      return cell;
  }
}

/** New cells go to the end, but above an empty last cell, which is where the reader types. */
function appendCell(notebook: Notebook, cell: Cell): Notebook {
  const last = notebook.cells.at(-1);
  const keepLast = last && !last.run && last.type === "code" && !last.outputs.length && last.count === null;
  const cells = [...notebook.cells];
  cells.splice(keepLast ? -1 : cells.length, 0, cell);
  return { ...notebook, cells };
}

function queue(notebook: Notebook, event: Of<"queued">, options: FoldOptions): Notebook {
  const own = event.by?.token_id === options.viewerToken;
  // Anyone can choose an execution's id, so in a watched session no one else's may replace a cell.
  const key = own || !options.codeFromLog ? cellKeyOf(notebook, event.execution) : undefined;
  const by = own && key ? undefined : event.by;
  const run: Run = {
    execution: event.execution,
    code: event.code,
    phase: "queued",
    by,
    after: event.seq - 1,
  };
  const known =
    notebook.cells.find((cell) => cell.run?.execution === event.execution && key) ??
    notebook.cells.find((cell) => cellKey(cell) === key);
  if (!known) {
    const id = key ?? `run-${event.time.toString(36)}-${event.seq}`;
    return appendCell(notebook, markUnvetted({ ...newCell("code", event.code, id), run }, by !== undefined));
  }
  // The cell was run again before this event came; the newer run is the one to show.
  if (known.run?.phase === "unsent" && known.run.execution !== event.execution) return notebook;
  if (known.type !== "code" || (known.run?.execution === event.execution && alreadyShows(known.run, event)))
    return notebook;
  const unedited = known.source === (known.run?.code ?? "");
  const source = options.codeFromLog && unedited ? event.code : known.source;
  return withCell(notebook, known.id, (cell) => ({ ...cell, source, run, outputs: [], count: null }));
}

function updateDisplays(notebook: Notebook, event: Of<"display" | "result">): Notebook {
  const matches = (output: Output): output is RichOutput =>
    "displayId" in output && output.displayId === event.display_id;
  const update = (output: Output): Output =>
    matches(output) ? { ...output, data: event.data, metadata: event.metadata ?? {} } : output;
  const cells = notebook.cells.map((cell) =>
    cell.outputs.some(matches) ? { ...cell, outputs: cell.outputs.map(update) } : cell,
  );
  return { ...notebook, cells };
}

/** A closed widget, such as a progress bar with `leave=False`, leaves nothing behind. */
function removeWidget(notebook: Notebook, id: string): Notebook {
  const shows = (output: Output): boolean => "data" in output && widgetIn(output.data) === id;
  const cell = notebook.cells.find(({ outputs }) => outputs.some(shows));
  if (!cell) return notebook;
  const outputs = cell.outputs.filter((output) => !shows(output));
  return removeWidget(
    withCell(notebook, cell.id, () => ({ ...cell, outputs })),
    id,
  );
}

function markUndone(notebook: Notebook, executions: readonly string[], undone = true): Notebook {
  const cells = notebook.cells.map((cell) =>
    cell.run && executions.includes(cell.run.execution) ? { ...cell, run: { ...cell.run, undone } } : cell,
  );
  return { ...notebook, cells };
}

/** A run that a gap cut short gets no `done`. If its session is then lost, so is the run. */
export function loseLatestRun(notebook: Notebook): Notebook {
  const cells = notebook.cells.map((cell) =>
    cell.run?.phase === "done" && !cell.run.done && cell.run.execution === notebook.cursor.latest
      ? finish(cell, { status: "lost", variables: "lost" })
      : cell,
  );
  return { ...notebook, cells };
}

function route(before: Notebook, event: SessionEvent, options: FoldOptions): Notebook {
  let notebook = before;
  if (event.type === "status" || event.type === "points" || "job" in event) return notebook;
  if (event.type === "rewound")
    return markUndone(markUndone(notebook, event.undone), event.restored ?? [], false);
  if (event.type === "comm")
    return event.action === "comm_close" ? removeWidget(notebook, event.content.comm_id) : notebook;
  // A widget's message is an execution with no code, and no cell.
  if (event.type === "queued")
    return event.silent && !event.code ? notebook : queue(notebook, event, options);
  if (event.type === "display" && event.display_id) notebook = updateDisplays(notebook, event);
  if (event.type === "display" && event.update) return notebook;
  if (event.type === "done" && event.undone?.length) notebook = markUndone(notebook, event.undone);
  if (event.type === "started" && notebook.cells.some((cell) => cell.run?.execution === event.execution))
    notebook = { ...notebook, cursor: { ...notebook.cursor, latest: event.execution } };

  // A question from outside any cell is shown by itself, below the cells.
  if (!event.execution && (event.type === "ask_user" || event.type === "answered")) return notebook;
  const execution = event.execution ?? notebook.cursor.latest;
  const cell = notebook.cells.findLast((candidate) => candidate.run?.execution === execution);
  const run = cell?.run;
  return run ? withCell(notebook, cell.id, () => applyToCell(cell, run, event)) : notebook;
}

/** The end of a run may be among the missing events, so nothing that was under way can be trusted to end. */
function applyGap(notebook: Notebook): Notebook {
  const missing = note("Some of this cell's output is missing: the server no longer keeps it.");
  const cells = notebook.cells.map((cell) =>
    cell.run && cell.run.phase !== "unsent" && isActive(cell)
      ? { ...append(cell, missing), run: { ...cell.run, phase: "done" as const } }
      : cell,
  );
  return { ...notebook, cells };
}

export function applyEvent(notebook: Notebook, event: SessionEvent | Gap, options: FoldOptions): Notebook {
  const seq = event.type === "gap" ? event.to : event.seq;
  if (seq <= notebook.cursor.seq) return notebook;
  const next = includingRemoved(notebook, (all) =>
    event.type === "gap" ? applyGap(all) : route(all, event, options),
  );
  return { ...next, cursor: { ...next.cursor, seq } };
}

/** Follows another life of the session, or none. What the last one had under way will never end. */
export function startOver(notebook: Notebook, incarnation: string | undefined): Notebook {
  const cells = notebook.cells.map((cell) =>
    isActive(cell) && cell.run?.phase !== "unsent"
      ? finish(cell, { status: "lost", variables: "lost" })
      : cell,
  );
  return {
    ...notebook,
    cells,
    removed: undefined,
    cursor: { session: notebook.cursor.session, incarnation, seq: 0 },
  };
}
