// A cell's text. It is plain text until the cell nears the screen, so that long notebooks open at once.
import type { EditorView } from "@codemirror/view";
import { useLayoutEffect, useRef } from "preact/hooks";
import { randomId } from "../api/protocol";
import { configureEditor, createEditor, type EditorHost, setEditorText } from "../editor/editor";
import { markMatches, revealMatch } from "../editor/matches";
import type { Cell } from "../model/notebook";
import { currentMatch, matches, revealWanted } from "../state/find";
import { lineNumbers } from "../state/layout";
import { changeCell, editable, findCell, notebook } from "../state/page";
import { activeIndex, select } from "../state/selection";
import { useNear } from "./hooks";

async function attachImage(id: string, image: File): Promise<string> {
  const url = await new Promise<string>((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.readAsDataURL(image);
  });
  const name = `${randomId(4)}.${image.type.replace(/^image\/|\+.*/g, "")}`;
  const bundle = { [image.type]: url.slice(url.indexOf(",") + 1) };
  changeCell(id, (cell) => ({ ...cell, attachments: { ...cell.attachments, [name]: bundle } }));
  return `![image](attachment:${name})`;
}

const hostFor = (id: string): EditorHost => ({
  changed: (source) => changeCell(id, (cell) => ({ ...cell, source })),
  attach: (image) => (findCell(id)?.type === "markdown" ? attachImage(id, image) : undefined),
  leave(direction) {
    const index = activeIndex.value + direction;
    const next = notebook.value.cells[index];
    if (next) select(index, { edit: next.type !== "markdown", at: direction > 0 ? "start" : "end" });
  },
});

interface Props {
  cell: Cell;
  active: boolean;
  /** A new object each time that the editor should take the focus. */
  focus?: { at?: "start" | "end" };
}

export function Source({ cell, active, focus }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>();
  const wanted = useNear(box) || active || view.current !== undefined;
  const options = { type: cell.type, readOnly: !editable.value, numbered: lineNumbers.value === "on" };

  useLayoutEffect(() => {
    if (view.current) configureEditor(view.current, options);
    else if (wanted)
      view.current = createEditor(box.current as Element, cell.source, options, hostFor(cell.id));
  }, [wanted, options.type, options.readOnly, options.numbered]);
  useLayoutEffect(() => () => view.current?.destroy(), []);
  // The store may be a keystroke ahead of this drawing.
  useLayoutEffect(
    () => view.current && setEditorText(view.current, findCell(cell.id)?.source ?? ""),
    [cell.source],
  );
  useLayoutEffect(() => {
    if (!focus || !view.current) return;
    const anchor = focus.at === "start" ? 0 : view.current.state.doc.length;
    view.current.dispatch({ selection: focus.at && { anchor }, scrollIntoView: true });
    view.current.focus();
  }, [focus]);
  const [found, current] = wanted ? [matches.value, currentMatch.value] : [];
  const reveal = current?.cell === cell.id && revealWanted.value;
  useLayoutEffect(() => {
    if (!view.current || !found) return;
    markMatches(
      view.current,
      found.filter((match) => match.cell === cell.id),
      current,
    );
    if (!reveal) return;
    revealWanted.value = false;
    revealMatch(view.current, current);
  }, [found, current, reveal]);

  return (
    <div ref={box} class="source">
      {!wanted && <pre class="unmounted">{`${cell.source}\n`}</pre>}
    </div>
  );
}
