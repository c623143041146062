// A frame in the session, to scroll, sort and search.
import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { request } from "../../api/socket";
import { plural } from "../../model/words";
import { attempt } from "../../state/notices";
import { can, sessionName } from "../../state/page";
import { busy, sessionState } from "../../state/session";
import {
  BLOCK_ROWS,
  COLUMNS_AT_ONCE,
  type Loading,
  type Rows,
  type TableSource,
  type TableView,
  useRows,
} from "../../state/tables";
import { IconButton } from "../Icon";
import { Grid } from "./Grid";

const TYPING_MS = 250;

function Status({ loading: { rows, progress, problem } }: { loading: Loading }) {
  const state = sessionState.value;
  const resume = () =>
    attempt("resume the session", () => request("resume", { session: sessionName.peek() }));
  if (state === "paused")
    return (
      <>
        The session is paused, and the rows are in it.{" "}
        {can("execute") && (
          <button type="button" class="link" onClick={resume}>
            Resume it
          </button>
        )}
      </>
    );
  if (state === "starting" || state === "unknown") return <>Waiting for the session…</>;
  if (state !== "ready") return <>The session that held this frame has ended. Run its cell again.</>;
  if (busy.value) return <>More rows come when the running cell ends.</>;
  if (problem) return <span class="problem">{problem}</span>;
  if (progress !== undefined) return <>Going through the rows… {Math.floor(progress * 100)}%</>;
  if (!rows) return <>Loading…</>;
  const all = plural(rows.height, "row");
  return <>{rows.view.search ? `${rows.matches.toLocaleString("en")} of ${all}` : all}</>;
}

function ColumnPages({ rows, show }: { rows: Rows; show(first: number): void }) {
  const first = rows.view.first_column;
  const end = first + rows.columns.length;
  return (
    <div class="fold">
      <span>
        Columns {first + 1} to {end} of {rows.width.toLocaleString("en")}
      </span>
      {first > 0 && (
        <button type="button" class="link" onClick={() => show(first - COLUMNS_AT_ONCE)}>
          Earlier columns
        </button>
      )}
      {end < rows.width && (
        <button type="button" class="link" onClick={() => show(end)}>
          Later columns
        </button>
      )}
    </div>
  );
}

interface Props {
  source: TableSource;
  /** How many rows are on show, at most BLOCK_ROWS. */
  visible: number;
  close(): void;
  /** Shown until there are rows. */
  children?: ComponentChildren;
}

export function Table({ source, visible, close, children }: Props) {
  const [choice, setChoice] = useState<Omit<TableView, "start">>({
    search: "",
    descending: false,
    first_column: 0,
  });
  const [typed, setTyped] = useState("");
  const [wanted, setWanted] = useState(0);
  const view = { ...choice, start: wanted - (wanted % BLOCK_ROWS) };
  const loading = useRows(source, view);
  const { rows } = loading;
  const last = Math.max(0, (rows?.matches ?? 0) - visible);
  const moveTo = (row: number): void => setWanted(Math.max(0, Math.min(row, last)));
  const choose = (change: Partial<TableView>): void => {
    setChoice((before) => ({ ...before, ...change }));
    setWanted(0);
  };
  /** Up, then down, then as the frame has them. */
  const sortBy = (sort: number): void =>
    choose(
      sort !== choice.sort
        ? { sort, descending: false }
        : choice.descending
          ? { sort: undefined, descending: false }
          : { descending: true },
    );

  useEffect(() => {
    const timer =
      typed === choice.search ? undefined : setTimeout(() => choose({ search: typed }), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed, choice.search]);
  // A cell may have made the frame shorter.
  useEffect(() => setWanted((row) => Math.min(row, last)), [last]);

  return (
    <div class="table">
      <div class="table-tools">
        <input
          type="search"
          aria-label="Search the rows"
          placeholder="Search"
          maxLength={200}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
        {last > 0 && (
          <input
            type="number"
            aria-label="Go to row"
            placeholder="Go to row"
            min={0}
            onInput={(event) => moveTo(Math.trunc(Number(event.currentTarget.value)))}
          />
        )}
        <p class="remark" role="status">
          <Status loading={loading} />
        </p>
        <IconButton icon="close" label="Close the table" onClick={close} />
      </div>
      {rows ? <Grid first={Math.min(wanted, last)} {...{ rows, view, visible, moveTo, sortBy }} /> : children}
      {rows && rows.width > COLUMNS_AT_ONCE && (
        <ColumnPages rows={rows} show={(first_column) => setChoice({ ...choice, first_column })} />
      )}
    </div>
  );
}
