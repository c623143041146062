import { guessSeparator, readCsv } from "../../model/csv";
import { readStart } from "../../state/folder";
import { useLoaded } from "../hooks";

const MAX_BYTES = 1_000_000;
const MAX_ROWS = 500;
const MAX_COLUMNS = 100;

async function load(path: string): Promise<{ rows: string[][]; hasMore: boolean }> {
  const { bytes, isCut } = await readStart(path, MAX_BYTES);
  const text = new TextDecoder().decode(bytes);
  const rows = readCsv(text, /\.tsv$/i.test(path) ? "\t" : guessSeparator(text), MAX_ROWS + 2, isCut);
  return { rows: rows.slice(0, MAX_ROWS + 1), hasMore: isCut || rows.length > MAX_ROWS + 1 };
}

const isNumber = (text: string): boolean => text.trim() !== "" && !Number.isNaN(Number(text));

export function CsvPreview({ path, stamp }: { path: string; stamp: string }) {
  const { value, problem } = useLoaded(() => load(path), stamp);
  if (!value) return problem ? <p class="problem">{problem}</p> : null;
  const [header, ...rows] = value.rows;
  if (!header) return <p class="empty">This file is empty.</p>;
  const width = Math.max(...value.rows.map((row) => row.length));
  const columns = Array.from({ length: Math.min(width, MAX_COLUMNS) }, (_, column) => ({
    column,
    style: rows.every((row) => !row[column] || isNumber(row[column])) ? "number" : undefined,
  }));
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it. */}
      <section class="csv" aria-label="Rows" tabIndex={0}>
        <table>
          <thead>
            <tr>
              <td />
              {columns.map(({ column, style }) => (
                <th key={column} class={style}>
                  {header[column]}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((row, index) => (
              <tr key={index}>
                <th>{index + 1}</th>
                {columns.map(({ column, style }) => (
                  <td key={column} class={style}>
                    {row[column]}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </section>
      <p class="remark">
        {value.hasMore
          ? `The first ${rows.length} rows`
          : `${rows.length} ${rows.length === 1 ? "row" : "rows"}`}
        {width > MAX_COLUMNS && `, and the first ${MAX_COLUMNS} of ${width} columns`}
      </p>
    </>
  );
}
