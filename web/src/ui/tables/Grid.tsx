// A window on any number of rows. Only those on show are in the document.
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Column, Rows, TableView } from "../../state/tables";

const ROW_PX = 26;
/** Browsers cap an element's height. Beyond this, a pixel of the scroll bar stands for more. */
const MAX_SCROLL_PX = 4_000_000;

interface Props {
  rows: Rows;
  view: TableView;
  first: number;
  visible: number;
  moveTo(row: number): void;
  sortBy(column: number): void;
}

const classOf = (column: Column): string => (column.is_number ? "number" : "");

export function Grid({ rows, view, first, visible, moveTo, sortBy }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const wheeled = useRef(0);
  const widths = useRef(new Map<string, number>());
  const last = Math.max(0, rows.matches - visible);
  const range = Math.min(last * ROW_PX, MAX_SCROLL_PX);
  const placeOf = (row: number): number => (last ? (row / last) * range : 0);
  /** Whether the scroll bar already stands for this row, as nearly as it can. */
  const standsFor = (row: number): boolean =>
    Math.abs((box.current?.scrollTop ?? 0) - placeOf(row)) <= Math.max(placeOf(0.5), 1);

  useLayoutEffect(() => {
    if (box.current && !standsFor(first)) box.current.scrollTop = placeOf(first);
  }, [first, range]);

  const onScroll = (): void => {
    if (!standsFor(first)) moveTo(Math.round(((box.current?.scrollTop ?? 0) / range) * last));
  };
  const onWheel = (event: WheelEvent): void => {
    const isAtEnd = event.deltaY < 0 ? first === 0 : first === last;
    if (range < MAX_SCROLL_PX || isAtEnd || event.shiftKey || event.ctrlKey) return;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) return;
    event.preventDefault();
    wheeled.current += event.deltaMode ? event.deltaY : event.deltaY / ROW_PX;
    moveTo(first + Math.trunc(wheeled.current));
    wheeled.current %= 1;
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const by = { ArrowDown: 1, ArrowUp: -1, PageDown: visible, PageUp: -visible, Home: -last, End: last }[
      event.key
    ];
    if (by === undefined) return;
    event.preventDefault();
    moveTo(first + by);
  };
  // A column only grows, so that the table does not shake as it scrolls.
  const widthOf = ({ name, type, values }: Column): string => {
    const lengths = [`${name} ↑`, type, ...values].map((text) => text?.length ?? 0);
    const longest = Math.max(widths.current.get(name) ?? 0, ...lengths);
    widths.current.set(name, longest);
    return `${Math.min(longest, 40)}ch`;
  };

  const isCurrent = (["search", "sort", "descending"] as const).every((key) => rows.view[key] === view[key]);
  const shown = Array.from(
    { length: Math.min(visible, rows.matches) },
    (_, at) => first + at - rows.view.start,
  );
  const order = view.descending ? "descending" : "ascending";
  return (
    <section
      ref={box}
      class="grid"
      aria-label="Rows"
      // biome-ignore lint/a11y/noNoninteractiveTabindex: what scrolls must be within reach of the keyboard.
      tabIndex={0}
      style={{ "--rows": shown.length, "--row": `${ROW_PX}px` }}
      {...{ onScroll, onWheel, onKeyDown }}
    >
      <div class="grid-range" style={{ "--range": `${range}px` }}>
        <div>
          <table aria-rowcount={rows.matches + 1} aria-busy={!isCurrent}>
            <thead>
              <tr>
                <th scope="col" class="position">
                  <span class="unseen">Row</span>
                </th>
                {rows.columns.map((column, at) => {
                  const index = rows.view.first_column + at;
                  return (
                    <th
                      key={index}
                      scope="col"
                      class={classOf(column)}
                      aria-sort={view.sort === index ? order : undefined}
                    >
                      <button
                        type="button"
                        title={`Sort by ${column.name}`}
                        style={{ minWidth: widthOf(column) }}
                        onClick={() => sortBy(index)}
                      >
                        <span class="label">{column.name}</span>
                        <small class="label">{column.type}</small>
                      </button>
                    </th>
                  );
                })}
              </tr>
            </thead>
            <tbody>
              {shown.map((row, at) => (
                <tr key={at} aria-rowindex={first + at + 2}>
                  <th scope="row" class="position">
                    {rows.positions[row] ?? "…"}
                  </th>
                  {rows.columns.map((column, index) => {
                    const text = column.values[row];
                    return (
                      <td
                        key={index}
                        class={`${classOf(column)} ${column.is_index ? "index" : ""}`}
                        title={text && text.length > 30 ? text : undefined}
                      >
                        {text === null ? <i>missing</i> : text}
                      </td>
                    );
                  })}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      </div>
    </section>
  );
}
