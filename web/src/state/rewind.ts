// Undoing runs: which ones the session can take back, and asking it to.
import { effect, signal } from "@preact/signals";
import type { Skipped } from "../api/protocol";
import { request } from "../api/socket";
import { plural } from "../model/words";
import { confirm, notify } from "./notices";
import { notebook, sessionName } from "./page";
import { onEvent, sessionState } from "./session";

/** The executions that the session can go back before, oldest first. */
export const undoableRuns = signal<readonly string[]>([]);

interface Rewound {
  undone: string[];
  exact: boolean;
  skipped?: Skipped[];
}

const cellsOf = (executions: readonly string[]) =>
  notebook.peek().cells.filter(({ run }) => run && executions.includes(run.execution));

/** Such as "3 runs (cells 4, 5 and 6)", by the numbers in the margin. */
function describeRuns(executions: readonly string[]): string {
  const counts = cellsOf(executions).flatMap(({ count }) => (count === null ? [] : String(count)));
  const listed = `${counts.length === 1 ? "cell" : "cells"} ${new Intl.ListFormat("en-GB").format(counts)}`;
  return counts.length === executions.length ? listed : plural(executions.length, "run");
}

function report({ undone, exact, skipped = [] }: Rewound): void {
  const lost = skipped.map(({ name, reason }) => `${name} (${reason})`).join("; ");
  const sentences = [
    `Took back ${describeRuns(undone)}.`,
    exact
      ? "The variables went back; files did not."
      : "The variables were rebuilt from a saved copy; files did not go back.",
    lost && `Not kept: ${lost}.`,
  ];
  notify(sentences.join(" ").trim(), exact && !lost ? "info" : "warning");
}

/** Takes back that execution and all after it. There is no redo, so it asks before it takes more, or another's. */
export async function undoRun(execution = undoableRuns.peek().at(-1)): Promise<void> {
  if (!execution) return notify("There is no run to undo.");
  const runs = undoableRuns.peek().slice(undoableRuns.peek().indexOf(execution));
  const others = cellsOf(runs).filter(({ run }) => run?.by).length;
  if (runs.length > 1 || others) {
    const whose = others ? ` Someone else ran ${others} of them.` : "";
    const text = `This takes back ${describeRuns(runs)}.${whose} The variables go back, and files stay as they are.`;
    if (!(await confirm(`Undo ${plural(runs.length, "run")}?`, text, "Undo"))) return;
  }
  report(await request<Rewound>("rewind", { session: sessionName.peek(), before: execution }));
}

export function followUndoableRuns(): void {
  const statuses = signal(0);
  let changes = 0;
  const set = (executions: readonly string[]): void => {
    changes += 1;
    undoableRuns.value = executions;
  };
  onEvent((event) => {
    if ("undoable" in event && event.undoable) set(event.undoable);
    if (event.type === "status") statuses.value += 1;
  });
  // A page that opens late has missed the events, and a restart or a pause may drop the history.
  effect(() => {
    void statuses.value;
    set([]);
    if (sessionState.value !== "ready") return;
    const asked = changes;
    request<{ undoable: string[] }>("points", { session: sessionName.peek(), wake: false }).then(
      ({ undoable }) => asked === changes && set(undoable),
      // It has paused meanwhile, or its worker keeps no history. The next `done` tells.
      () => {},
    );
  });
}
