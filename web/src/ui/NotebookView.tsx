import type { JSX } from "preact";
import { type Cell, promptRecord } from "../model/notebook";
import { describeSkipped, formatTime } from "../model/words";
import { commands, isAvailable, perform } from "../state/commands";
import { insert } from "../state/editing";
import { home } from "../state/home";
import { promptKey } from "../state/inbox";
import { showKeys } from "../state/keys";
import { width } from "../state/layout";
import { editable, notebook, place } from "../state/page";
import { clientQuestions } from "../state/promptHistory";
import { activeIndex, editing, range, unrendered } from "../state/selection";
import {
  hasExpired,
  historyMissing,
  jobs,
  notSaved,
  openPrompts,
  retention,
  sessionExpiry,
  sessionReason,
  sessionState,
} from "../state/session";
import { CellView } from "./CellView";
import { Find } from "./Find";
import { useFollowing } from "./following";
import { HomeBanner } from "./HomeBanner";
import { Icon } from "./Icon";
import { JobView } from "./JobView";
import { PromptForm, PromptInCell } from "./Prompt";

function SessionBanner() {
  const state = sessionState.value;
  const watching = place.value?.kind === "session";
  const reason = sessionReason.value ? ` (${sessionReason.value})` : "";
  const contents = retention.value.withFiles ? "variables and files" : "variables";
  const expiry = sessionExpiry.value
    ? ` Unless it is used before ${formatTime(sessionExpiry.value)}, it expires and its ${contents} are deleted.`
    : "";
  const kept = notSaved.value?.length
    ? ` ${describeSkipped(notSaved.value)} The others and its files are kept.`
    : notSaved.value && " Its variables and files are kept.";
  const gone = home.value
    ? "its variables were deleted. The files in the workspace stay"
    : "its variables and files were deleted";
  const texts: Partial<Record<typeof state, string>> = {
    paused: `The session is paused, and running a cell wakes it.${kept ?? ""}${expiry}`,
    lost: `The session was lost${reason}. Resume goes back to its last checkpoint, if it has one; Restart begins with no variables.${expiry}`,
    closed: `The session was closed${reason}.${editable.value ? " Running a cell starts a new one." : ""}`,
    none: hasExpired.value
      ? `The session was not used for too long, so it expired and ${gone}.${editable.value ? " Running a cell starts an empty one." : ""}`
      : watching
        ? `There is no session named “${notebook.value.name}”. It may have been closed.`
        : undefined,
  };
  if (!texts[state]) return null;
  return (
    <div class={`banner ${state === "lost" ? "danger" : "info"}`} role="status">
      <p>{texts[state]}</p>
      {isAvailable(commands.resume) && (
        <button type="button" onClick={() => perform(commands.resume)}>
          Resume
        </button>
      )}
      {state === "lost" && editable.value && (
        <button type="button" onClick={() => perform(commands.restart)}>
          Restart
        </button>
      )}
    </div>
  );
}

/** Questions that no cell shows: asked from outside any cell, or by one that was since deleted. */
function LoosePrompts() {
  if (!openPrompts.value.size) return null;
  const shown = new Set(
    notebook.value.cells.flatMap((cell) => cell.outputs.map((output) => promptRecord(output)?.prompt)),
  );
  const loose = [...openPrompts.value.values()].filter((prompt) => !shown.has(prompt.prompt));
  return (
    <div class="loose">
      {loose.map((prompt) => (
        <PromptForm key={promptKey(prompt)} prompt={prompt} focused />
      ))}
    </div>
  );
}

/** Commands and answered questions, under the cell that each followed. With no such cell, they come first. */
function placeExtras(cells: readonly Cell[]): Map<string | undefined, JSX.Element[]> {
  const answered = clientQuestions.value.filter(({ record }) => record.answer);
  const extras = [
    ...jobs.value.map((job) => ({
      ...job,
      time: job.startedAt,
      view: <JobView key={`job ${job.id} ${job.startedAt}`} job={job} />,
    })),
    ...answered.map((asked) => ({
      ...asked,
      view: <PromptInCell key={`asked ${asked.record.prompt} ${asked.time}`} record={asked.record} />,
    })),
  ].sort((left, right) => left.time - right.time);
  const ids = new Set<string | undefined>(extras.length ? cells.map((cell) => cell.id) : []);
  const placed = new Map<string | undefined, JSX.Element[]>();
  for (const { afterCell, view } of extras) {
    const cell = ids.has(afterCell) ? afterCell : undefined;
    const views = placed.get(cell) ?? [];
    views.push(view);
    placed.set(cell, views);
  }
  return placed;
}

function AddCell() {
  const end = notebook.value.cells.length;
  const untouched = end === 1 && !notebook.value.cells[0]?.run;
  return (
    <div class="add-cell">
      <button type="button" class="quiet" onClick={() => insert(end, "code", true)}>
        <Icon name="plus" /> Code
      </button>
      <button type="button" class="quiet" onClick={() => insert(end, "markdown", true)}>
        <Icon name="plus" /> Markdown
      </button>
      {untouched && (
        <p class="hint">
          <kbd>Shift+Enter</kbd> runs · <kbd>Tab</kbd> completes · <kbd>{showKeys("Mod+K")}</kbd> finds any
          command
        </p>
      )}
    </div>
  );
}

export function NotebookView() {
  const { cells } = notebook.value;
  const [start, end] = range.value;
  const mode = editing.value ? "edit" : "command";
  const placed = placeExtras(cells);
  return (
    <main ref={useFollowing()} class={`sheet ${width.value}`} tabIndex={-1}>
      <Find />
      <SessionBanner />
      <HomeBanner />
      {historyMissing.value && (
        <p class="remark loose">The server no longer keeps some of this session's earlier output.</p>
      )}
      {placed.get(undefined)}
      {cells.flatMap((cell, index) => [
        <CellView
          key={cell.id}
          cell={cell}
          selected={end - start > 1 && index >= start && index < end}
          mode={index === activeIndex.value ? mode : undefined}
          showSource={unrendered.value.has(cell.id)}
        />,
        ...(placed.get(cell.id) ?? []),
      ])}
      {!cells.length && !placed.size && (
        <p class="empty">Nothing has run in this session yet. What runs will appear here.</p>
      )}
      <LoosePrompts />
      {editable.value && <AddCell />}
    </main>
  );
}
