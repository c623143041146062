import { outline } from "../../model/outline";
import { notebook } from "../../state/page";
import { selectId } from "../../state/selection";

export function Outline() {
  const headings = outline(notebook.value.cells);
  if (!headings.length) return <p class="empty">The headings of Markdown cells appear here.</p>;
  return (
    <ul class="rows">
      {headings.map(({ cell, level, text }, index) => (
        <li key={index} class="row one-line">
          <button type="button" style={{ paddingLeft: level * 12 - 4 }} onClick={() => selectId(cell)}>
            <span class="label">{text}</span>
          </button>
        </li>
      ))}
    </ul>
  );
}
