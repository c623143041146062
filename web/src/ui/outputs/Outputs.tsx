import { Component } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { isObject } from "../../api/protocol";
import {
  type ErrorOutput,
  NOTE_TYPE,
  type Output,
  promptRecord,
  type RichOutput,
  type StreamOutput,
} from "../../model/notebook";
import { widgetIn } from "../../model/widgets";
import { plural } from "../../model/words";
import { arrange, chooseType, type FramePart, libraryFor, type Piece, textOf } from "../../render/bundles";
import { imageUrl } from "../../render/html";
import { latexToHtml } from "../../render/markdown";
import { notebook } from "../../state/page";
import { tableIn } from "../../state/tables";
import { PromptInCell } from "../Prompt";
import { TableOutput } from "../tables/TableOutput";
import { Frame } from "./Frame";
import { Html, Markdown } from "./Html";
import { PlainText, TerminalText } from "./Text";
import { Widget } from "./Widget";

const SHOWN_AT_EACH_END = 100;

function Picture({ output, type }: { output: RichOutput; type: string }) {
  const own = output.metadata[type];
  const { width, height, alt } = { ...output.metadata, ...(isObject(own) ? own : {}) };
  const size = (value: unknown): number | undefined => Number(value) || undefined;
  const description =
    typeof alt === "string" ? alt : textOf(output.data, "text/plain").slice(0, 200) || "Image";
  return (
    <img
      class="picture"
      src={imageUrl(type, output.data[type])}
      alt={description}
      width={size(width)}
      height={size(height)}
    />
  );
}

function Bundle({ output }: { output: RichOutput }) {
  const widget = widgetIn(output.data);
  if (widget) return <Widget id={widget} output={output} />;
  const type = chooseType(output.data);
  if (!type)
    return Object.keys(output.data).length ? (
      <p class="remark">This page cannot show {Object.keys(output.data).join(" or ")}.</p>
    ) : null;
  if (type === NOTE_TYPE) return <p class="remark">{textOf(output.data, "text/plain")}</p>;
  if (type.startsWith("image/")) return <Picture output={output} type={type} />;
  if (type === "application/json") return <PlainText text={JSON.stringify(output.data[type], null, 2)} />;
  const source = textOf(output.data, type);
  if (type === "text/html") return <Html class="rich foreign" source={source} />;
  if (type === "text/markdown") return <Markdown source={source} />;
  if (type === "text/latex") return <Html class="rich foreign" source={source} convert={latexToHtml} />;
  return <PlainText text={source} />;
}

function Scripted({ output, parts }: { output: Output; parts: FramePart[] }) {
  return <Frame parts={useMemo(() => [...libraryFor(output, notebook.peek().cells), ...parts], [output])} />;
}

/** Scrolls with new output, unless the reader has scrolled up. */
function Stream({ output }: { output: StreamOutput }) {
  const box = useRef<HTMLDivElement>(null);
  const following = useRef(true);
  const long = output.terminal.blocks.length > 0 || output.terminal.lines.length > 30;
  useLayoutEffect(() => {
    if (long && following.current && box.current) box.current.scrollTop = box.current.scrollHeight;
  }, [output, long]);
  const noteScroll = (): void => {
    const { scrollTop, clientHeight, scrollHeight } = box.current as HTMLDivElement;
    following.current = scrollTop + clientHeight > scrollHeight - 40;
  };
  const name = output.name === "stderr" ? "stderr" : "stdout";
  return (
    <div
      ref={box}
      class={`stream ${name} ${long ? "long" : ""}`}
      tabIndex={long ? 0 : undefined}
      onScroll={noteScroll}
    >
      <TerminalText terminal={output.terminal} />
    </div>
  );
}

/** The error comes first. IPython's rule and banner line, and a crash's last line, say nothing that it does not. */
function Traceback({ output }: { output: ErrorOutput }) {
  const headline = output.evalue.split("\n", 1)[0]?.slice(0, 500) ?? "";
  const frames = output.traceback
    .filter((entry, index) => index > 1 || !/-{20}|Traceback \(most recent/.test(entry))
    .filter((entry) => entry !== `${output.ename}: ${headline}`);
  return (
    <div class="traceback">
      <p class="headline">
        <strong>{output.ename}</strong> {headline}
      </p>
      {frames.length > 0 && <PlainText text={frames.join("\n")} />}
    </div>
  );
}

/** Draws again only when its output is a new one, and keeps a damaged output from taking the page with it. */
class OutputView extends Component<Piece, { failed?: Output }> {
  override shouldComponentUpdate(next: Piece): boolean {
    return next.output !== this.props.output;
  }

  override componentDidCatch(): void {
    this.setState({ failed: this.props.output });
    this.forceUpdate();
  }

  render() {
    const { output, frame } = this.props;
    if (this.state.failed === output)
      return <p class="remark">This output is damaged and cannot be shown.</p>;
    const table = "metadata" in output ? tableIn(output.metadata) : undefined;
    if (table && "data" in output)
      return (
        <TableOutput key={table.table} source={table}>
          {frame ? <Scripted output={output} parts={frame} /> : <Bundle output={output} />}
        </TableOutput>
      );
    if (frame) return <Scripted output={output} parts={frame} />;
    if (output.output_type === "stream") return <Stream output={output} />;
    if (output.output_type === "error") return <Traceback output={output} />;
    const record = promptRecord(output);
    return record ? <PromptInCell key={record.prompt} record={record} /> : <Bundle output={output} />;
  }
}

export function Outputs({ outputs }: { outputs: readonly Output[] }) {
  const [shown, setShown] = useState(SHOWN_AT_EACH_END);
  const hidden = Math.max(0, outputs.length - shown - SHOWN_AT_EACH_END);
  const [head, tail] = useMemo(
    () =>
      (hidden ? [outputs.slice(0, shown), outputs.slice(-SHOWN_AT_EACH_END)] : [outputs, []]).map(arrange),
    [outputs, shown, hidden],
  );
  const draw = (pieces: Piece[] = [], first = 0) =>
    pieces.map((piece, index) => <OutputView key={first + index} {...piece} />);
  const fold = (
    <div key="fold" class="fold">
      <span>{plural(hidden, "output")} not shown</span>
      <button type="button" class="link" onClick={() => setShown(shown + 5 * SHOWN_AT_EACH_END)}>
        Show more
      </button>
    </div>
  );
  return (
    <div class="outputs">{[...draw(head), ...(hidden ? [fold] : []), ...draw(tail, shown + hidden)]}</div>
  );
}
