// Asks the kernel for the rows that a table has on show. It never wakes a paused session.
import { useEffect, useState } from "preact/hooks";
import { isObject, type Json, refusedWith } from "../api/protocol";
import { request } from "../api/socket";
import { describeError } from "./notices";
import { sessionName } from "./page";
import { busy, revision, sessionState } from "./session";

/** Rows are fetched two of these at a time, so that what is on show is always within one answer. */
export const BLOCK_ROWS = 50;
export const COLUMNS_AT_ONCE = 50;

export interface TableSource {
  table?: string;
  variable?: string;
}

export interface TableView {
  search: string;
  sort?: number;
  descending: boolean;
  first_column: number;
  start: number;
}

export interface Column {
  name: string;
  type: string;
  is_number: boolean;
  is_index: boolean;
  values: (string | null)[];
}

export interface Rows {
  /** What was asked for. */
  view: TableView;
  height: number;
  width: number;
  matches: number;
  positions: number[];
  columns: Column[];
}

export interface Loading {
  rows?: Rows;
  progress?: number;
  problem?: string;
}

/** The mark that the kernel puts on the output of a frame. */
export function tableIn({ kernelgate_table: mark }: Json): (TableSource & { shape: unknown[] }) | undefined {
  if (!isObject(mark) || typeof mark.table !== "string" || !Array.isArray(mark.shape)) return undefined;
  return {
    table: mark.table,
    variable: typeof mark.variable === "string" ? mark.variable : undefined,
    shape: mark.shape,
  };
}

/** The kernel answers one at a time. Waiting here lets a fast scroll skip the places that it has passed. */
let turn: Promise<unknown> = Promise.resolve();

/** The last rows stay while others are on their way, or cannot be had. */
export function useRows({ table, variable }: TableSource, view: TableView): Loading {
  const [loading, setLoading] = useState<Loading>({});
  const canAsk = sessionState.value === "ready" && !busy.value;
  useEffect(() => {
    let current = canAsk;
    const fields = {
      session: sessionName.peek(),
      table,
      variable,
      ...view,
      count: 2 * BLOCK_ROWS,
      wake: false,
    };
    const step = async (): Promise<void> => {
      if (!current) return;
      try {
        const reply = await request<Omit<Rows, "view"> | { progress: number }>("table", fields);
        if (!("progress" in reply)) return setLoading({ rows: { ...reply, view } });
        if (current) setLoading(({ rows }) => ({ rows, progress: reply.progress }));
        turn = turn.then(step);
      } catch (error) {
        const isGone = refusedWith(error, "not_found");
        if (current)
          setLoading(({ rows }) => ({ rows: isGone ? undefined : rows, problem: describeError(error) }));
      }
    };
    turn = turn.then(step);
    return () => {
      current = false;
    };
  }, [table, variable, JSON.stringify(view), canAsk, revision.value]);
  return loading;
}
