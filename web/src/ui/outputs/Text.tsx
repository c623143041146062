// Long text shows its start and its end. What is drawn stays bounded, however much was printed.
import { useMemo, useState } from "preact/hooks";
import { styleAfter } from "../../model/styles";
import { BLOCK_LINES, emptyTerminal, type Terminal, terminalText, write } from "../../model/terminal";
import { plural } from "../../model/words";
import { stripAnsi } from "../../render/ansi";
import { download } from "../../state/actions";
import { Ansi } from "./Html";

const MORE_BLOCKS = 10;
const MAX_BLOCK_CHARACTERS = 100_000;

function clip(text: string): string {
  if (text.length <= MAX_BLOCK_CHARACTERS) return text;
  const half = MAX_BLOCK_CHARACTERS / 2;
  const style = text.includes("\x1b") ? `\x1b[0m${styleAfter(text.slice(0, -half))}` : "";
  return `${text.slice(0, half)}\n… ${plural(text.length - 2 * half, "character")} not shown …\n${style}${text.slice(-half)}`;
}

export function TerminalText({ terminal }: { terminal: Terminal }) {
  const [shown, setShown] = useState(1);
  const head = terminal.blocks.slice(0, shown);
  const hidden = terminal.blocks.length - head.length;
  const tail = terminal.lines.join("\n");
  const clipped = [...head, tail].some((text) => text.length > MAX_BLOCK_CHARACTERS);
  const save = (): void => download("output.txt", stripAnsi(terminalText(terminal)), "text/plain");
  return (
    <>
      {head.map((block, index) => (
        <Ansi key={index} text={clip((terminal.styles[index - 1] ?? "") + block)} />
      ))}
      {(hidden > 0 || clipped) && (
        <div class="fold">
          {hidden > 0 && <span>{plural(hidden * BLOCK_LINES, "line")} not shown</span>}
          {hidden > 0 && (
            <button type="button" class="link" onClick={() => setShown(shown + MORE_BLOCKS)}>
              Show more
            </button>
          )}
          <button type="button" class="link" onClick={save}>
            Download all
          </button>
        </div>
      )}
      <Ansi text={clip(tail && (terminal.styles.at(-1) ?? "") + tail)} />
    </>
  );
}

export function PlainText({ text }: { text: string }) {
  return <TerminalText terminal={useMemo(() => write(emptyTerminal, text), [text])} />;
}
