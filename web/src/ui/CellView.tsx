import { Component } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { type Cell, isActive, isUnvetted, promptRecord } from "../model/notebook";
import { type CommandName, commands, perform } from "../state/commands";
import { insert, moveTo, run } from "../state/editing";
import { attempt } from "../state/notices";
import { changeCell, editable, notebook } from "../state/page";
import { stopCell } from "../state/runner";
import { activeIndex, focusWanted, noteFocus, select, selectId, setRendered } from "../state/selection";
import { openPrompts } from "../state/session";
import { CellStatus, Ending, stateOf, Unvetted } from "./CellStatus";
import { tooltip } from "./Header";
import { Icon, IconButton, type IconName } from "./Icon";
import { Markdown } from "./outputs/Html";
import { Outputs } from "./outputs/Outputs";
import { Source } from "./Source";

const DRAG_TYPE = "application/x-kernelgate-cells";

interface Props {
  cell: Cell;
  selected: boolean;
  /** Only for the active cell. */
  mode?: "edit" | "command";
  showSource: boolean;
}

const indexOf = (cell: Cell): number => notebook.peek().cells.findIndex(({ id }) => id === cell.id);

function Tools({ cell }: { cell: Cell }) {
  const tools: [IconName, CommandName][] = [
    cell.type === "code" ? ["text", "toMarkdown"] : ["code", "toCode"],
    ["up", "moveUp"],
    ["down", "moveDown"],
    ["trash", "remove"],
  ];
  return (
    <div class="cell-tools">
      {cell.type === "markdown" && (
        <IconButton
          icon="pencil"
          label={tooltip("edit")}
          tabIndex={-1}
          onClick={() => perform(commands.edit)}
        />
      )}
      {tools.map(([icon, name]) => (
        <IconButton
          key={name}
          icon={icon}
          label={tooltip(name)}
          tabIndex={-1}
          onClick={() => perform(commands[name])}
        />
      ))}
      <IconButton
        icon="plus"
        label={tooltip("insertBelow")}
        tabIndex={-1}
        onClick={() => insert(indexOf(cell) + 1, "code", true)}
      />
    </div>
  );
}

function Gutter({ cell }: { cell: Cell }) {
  const busy = isActive(cell);
  const act = (): void => (busy ? void attempt("stop the cell", () => stopCell(cell)) : run([cell]));
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the keyboard moves cells by commands
    <div
      class="gutter"
      draggable={editable.value}
      onDragStart={(event) => event.dataTransfer?.setData(DRAG_TYPE, cell.id)}
    >
      {cell.type === "code" && <span class="count">{cell.count ?? (busy ? "·" : "")}</span>}
      {cell.type === "code" && editable.value && (
        <IconButton
          icon={busy ? "stop" : "play"}
          label={busy ? "Stop this cell" : "Run this cell"}
          tabIndex={-1}
          onClick={act}
        />
      )}
    </div>
  );
}

function CellOutputs({ cell }: { cell: Cell }) {
  const collapsed = cell.metadata.collapsed === true && stateOf(cell) !== "waiting";
  const toggle = (): void =>
    changeCell(cell.id, (old) => ({ ...old, metadata: { ...old.metadata, collapsed: !collapsed } }));
  const label = collapsed ? "Show the output" : "Hide the output";
  return (
    <div class="cell-outputs">
      <button
        type="button"
        class="collapse"
        aria-label={label}
        title={label}
        aria-expanded={!collapsed}
        tabIndex={collapsed ? 0 : -1}
        onClick={toggle}
      >
        <Icon name="chevron" />
      </button>
      {collapsed ? <p class="remark">Output hidden</p> : <Outputs outputs={cell.outputs} />}
    </div>
  );
}

function dropHandlers(cell: Cell) {
  const side = ({ currentTarget, clientY }: DragEvent): "above" | "below" => {
    const { top, height } = (currentTarget as Element).getBoundingClientRect();
    return clientY < top + height / 2 ? "above" : "below";
  };
  const ours = (event: DragEvent): boolean => event.dataTransfer?.types.includes(DRAG_TYPE) ?? false;
  const unmark = (event: DragEvent): void => (event.currentTarget as Element).removeAttribute("data-drop");
  return {
    onDragLeave: unmark,
    onDragOver(event: DragEvent): void {
      if (!ours(event)) return;
      event.preventDefault();
      (event.currentTarget as Element).setAttribute("data-drop", side(event));
    },
    onDrop(event: DragEvent): void {
      unmark(event);
      if (ours(event)) moveTo(indexOf(cell) + (side(event) === "below" ? 1 : 0));
    },
  };
}

/** The approval's form shows the very code that would run, so the cell need not show it too. */
function formShowsCode(cell: Cell): boolean {
  if (stateOf(cell) !== "waiting") return false;
  const shown = cell.outputs.map((output) => promptRecord(output)?.prompt);
  return [...openPrompts.value.values()].some(
    ({ prompt, code }) => code === cell.source && shown.includes(prompt),
  );
}

function CellBody({ cell, selected, mode, showSource }: Props) {
  const element = useRef<HTMLDivElement>(null);
  const focus = mode && focusWanted.value;
  const rendered = cell.type === "markdown" && !showSource && cell.source.trim() !== "";

  useLayoutEffect(() => {
    if (!focus) return;
    focusWanted.value = undefined;
    if (mode !== "command") return;
    element.current?.focus({ preventScroll: true });
    element.current?.firstElementChild?.nextElementSibling?.scrollIntoView({ block: "nearest" });
  }, [focus]);

  const noteFocusIn = ({ target }: FocusEvent): void => {
    const inEditor = (target as Element).closest(".source") !== null;
    // Otherwise the first letter typed into an empty Markdown cell would render it.
    if (inEditor && cell.type === "markdown") setRendered([cell.id], false);
    noteFocus(cell.id, inEditor);
  };
  const extendSelection = (event: MouseEvent): void => {
    if (!event.shiftKey || mode) return;
    event.preventDefault();
    select(indexOf(cell), { extend: true });
  };
  const openSource = (): void => {
    selectId(cell.id);
    if (editable.value) select(activeIndex.value, { edit: true });
  };

  return (
    // biome-ignore lint/a11y/useSemanticElements: a cell is not a set of form fields
    <div
      ref={element}
      class={`cell ${cell.type}`}
      role="group"
      aria-label={`${cell.type} cell`}
      aria-current={mode ? true : undefined}
      tabIndex={mode ? 0 : -1}
      data-state={stateOf(cell)}
      data-undone={cell.run?.undone || undefined}
      data-mode={mode}
      data-selected={selected || undefined}
      onFocusIn={noteFocusIn}
      onMouseDown={extendSelection}
      {...dropHandlers(cell)}
    >
      <Gutter cell={cell} />
      {rendered ? (
        // biome-ignore lint/a11y/noStaticElementInteractions: Enter does the same from the keyboard
        <div class="rendered" onDblClick={openSource}>
          <Markdown source={cell.source} attachments={cell.attachments} />
        </div>
      ) : (
        <div class="input" data-in-form={(mode !== "edit" && formShowsCode(cell)) || undefined}>
          <Source cell={cell} active={mode !== undefined} focus={mode === "edit" ? focus : undefined} />
          {cell.run && <CellStatus cell={cell} run={cell.run} />}
        </div>
      )}
      {mode && editable.value && <Tools cell={cell} />}
      {cell.outputs.length > 0 && <CellOutputs cell={cell} />}
      <Ending cell={cell} />
      {cell.type === "code" && isUnvetted(cell) && !isActive(cell) && editable.value && (
        <Unvetted cell={cell} />
      )}
    </div>
  );
}

/** Every keystroke and event makes a new notebook; only the cell that it changed is drawn again. */
export class CellView extends Component<Props> {
  override shouldComponentUpdate(next: Props): boolean {
    return (Object.keys(next) as (keyof Props)[]).some((name) => next[name] !== this.props[name]);
  }

  render() {
    return <CellBody {...this.props} />;
  }
}
