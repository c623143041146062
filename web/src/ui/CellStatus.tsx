// The line under a cell's code, and the words for an ending that a traceback does not explain.
import { connection } from "../api/socket";
import { type Cell, promptRecord, type Run } from "../model/notebook";
import { describeActor, explainEnding, formatDuration } from "../model/words";
import { attempt } from "../state/notices";
import { editable, viewer } from "../state/page";
import { undoableRuns, undoRun } from "../state/rewind";
import { runAsOwn } from "../state/runner";
import { useNow } from "./hooks";
import { Icon } from "./Icon";
import { useSteady } from "./steady";

export function stateOf({ run, outputs }: Cell): string {
  if (!run) return "idle";
  if (run.phase === "done") return run.done?.status ?? "idle";
  const last = outputs.findLast(promptRecord);
  if (last && !promptRecord(last)?.answer) return "waiting";
  return run.phase === "running" ? "running" : "queued";
}

const LABELS: Record<string, string> = {
  queued: "Queued",
  running: "Running",
  waiting: "Waiting",
  error: "Failed",
  interrupted: "Interrupted",
  timeout: "Timed out",
  crashed: "Crashed",
  lost: "Lost",
  cancelled: "Not run",
  denied: "Denied",
};

const Elapsed = ({ since }: { since: number }) => <span>{formatDuration(useNow(100) - since)}</span>;

function UndoButton({ run }: { run: Run }) {
  if (!editable.value || !undoableRuns.value.includes(run.execution)) return null;
  const label =
    undoableRuns.value.at(-1) === run.execution ? "Undo this run (U U)" : "Undo this run and all after it";
  return (
    <button
      type="button"
      class="quiet undo-run"
      aria-label={label}
      title={label}
      tabIndex={-1}
      onClick={() => attempt("undo the run", () => undoRun(run.execution))}
    >
      <Icon name="undo" />
    </button>
  );
}

export function CellStatus({ cell, run }: { cell: Cell; run: Run }) {
  const state = stateOf(cell);
  const usage = run.startedAt ? run.done?.usage : undefined;
  const held = run.phase === "unsent" && connection.value === "offline";
  return (
    <div class="cell-status">
      {run.by && viewer.value && (
        <span>
          {run.startedAt ? "run" : "sent"} by {describeActor(run.by, viewer.value)}
        </span>
      )}
      {run.undone && (
        <span class="tag" title="What this cell did to the variables was taken back">
          undone
        </span>
      )}
      {cell.source !== run.code && (
        <span title="The output is from an earlier version of this code">edited since</span>
      )}
      <span class="state">
        {state === "ok" ? <Icon name="check" /> : held ? "Runs when back online" : LABELS[state]}
      </span>
      {run.phase === "running" && run.startedAt ? <Elapsed since={run.startedAt} /> : null}
      {usage && (
        <span title={`CPU ${formatDuration(usage.cpu_ms)}, memory ${Math.round(usage.memory_mb)} MB`}>
          {formatDuration(usage.wall_ms)}
        </span>
      )}
      <UndoButton run={run} />
    </div>
  );
}

/** The only way to run someone else's code that the session never started. */
export function Unvetted({ cell }: { cell: Cell }) {
  return (
    <div ref={useSteady()} class="unvetted">
      <p class="remark">Someone else sent this code and it never ran, so Run passes it over.</p>
      <button type="button" onClick={() => runAsOwn(cell)}>
        Run it myself
      </button>
    </div>
  );
}

export function Ending({ cell }: { cell: Cell }) {
  const hasTraceback = cell.outputs.some((output) => output.output_type === "error");
  const explanation = cell.run?.done && explainEnding(cell.run.done, hasTraceback);
  if (!explanation) return null;
  return (
    <div class={`ending ${explanation.tone}`} role="note">
      <strong>{explanation.title}</strong>
      {explanation.details.map((detail) => (
        <p key={detail}>{detail}</p>
      ))}
    </div>
  );
}
