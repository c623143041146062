import { FitAddon } from "@xterm/addon-fit";
import { type ITheme, Terminal } from "@xterm/xterm";
import { useEffect, useRef, useState } from "preact/hooks";
import { TerminalLink, type TerminalState } from "../../api/terminal";
import { describeError } from "../../state/notices";
import { ensureSession } from "../../state/session";

const COLOURS = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];

const styleOf = (name: string): string =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

const pageTheme = (): ITheme => ({
  background: styleOf("page"),
  foreground: styleOf("text"),
  cursor: styleOf("accent"),
  cursorAccent: styleOf("page"),
  selectionBackground: styleOf("selection"),
  ...Object.fromEntries(COLOURS.map((colour) => [colour, styleOf(`ansi-${colour}`)])),
});

/** Returns it, and the way to take it down. */
function mountScreen(parent: HTMLElement): [Terminal, () => void] {
  const terminal = new Terminal({
    fontFamily: styleOf("mono"),
    fontSize: 13,
    lineHeight: 1.2,
    scrollback: 5000,
    minimumContrastRatio: 4.5,
    theme: pageTheme(),
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  terminal.open(parent);
  // With a selection, Ctrl+C copies. Ctrl+V pastes, as everywhere else in the page.
  terminal.attachCustomKeyEventHandler(
    ({ ctrlKey, key }) => !(ctrlKey && (key === "v" || (key === "c" && terminal.hasSelection()))),
  );
  const refit = (): void => void (parent.clientWidth && fit.fit());
  refit();
  const sizes = new ResizeObserver(refit);
  sizes.observe(parent);
  const themes = new MutationObserver(() => {
    terminal.options.theme = pageTheme();
  });
  themes.observe(document.documentElement, { attributeFilter: ["data-theme"] });
  const unmount = (): void => {
    sizes.disconnect();
    themes.disconnect();
    terminal.dispose();
  };
  return [terminal, unmount];
}

function connect(terminal: Terminal, session: string, changed: (state: TerminalState) => void): () => void {
  const link = new TerminalLink(session, {
    size: () => ({ cols: terminal.cols, rows: terminal.rows }),
    write: (bytes, drawn) => terminal.write(bytes, drawn),
    note: (text) => terminal.write(`\r\n\x1b[2m[${text}]\x1b[0m\r\n`),
    changed,
  });
  const listeners = [
    terminal.onData((text) => link.send(new TextEncoder().encode(text))),
    terminal.onBinary((text) => link.send(Uint8Array.from(text, (byte) => byte.charCodeAt(0)))),
    terminal.onResize(() => link.resize()),
  ];
  return () => {
    for (const listener of listeners) listener.dispose();
    link.close();
  };
}

export function TerminalView({ inFront }: { inFront: boolean }) {
  const parent = useRef<HTMLDivElement>(null);
  const [terminal, setTerminal] = useState<Terminal>();
  const [state, setState] = useState<TerminalState>({ is: "connecting" });
  const [shells, setShells] = useState(0);

  useEffect(() => {
    const [made, unmount] = mountScreen(parent.current as HTMLElement);
    setTerminal(made);
    return unmount;
  }, []);
  useEffect(() => {
    if (!terminal) return;
    let current = true;
    let disconnect: (() => void) | undefined;
    terminal.reset();
    setState({ is: "connecting" });
    ensureSession().then(
      (session) => {
        if (current) disconnect = connect(terminal, session, setState);
      },
      (error) => setState({ is: "ended", why: describeError(error) }),
    );
    return () => {
      current = false;
      disconnect?.();
    };
  }, [terminal, shells]);
  useEffect(() => void (inFront && terminal?.focus()), [inFront, terminal, shells]);

  return (
    <>
      <div ref={parent} class="screen" data-state={state.is} />
      {state.is !== "attached" && (
        <div class="banner info over-screen" role="status">
          <p>{state.is === "ended" ? state.why : "Connecting… Keys do not reach the shell yet."}</p>
          {state.is === "ended" && (
            <button type="button" onClick={() => setShells(shells + 1)}>
              New shell
            </button>
          )}
        </div>
      )}
    </>
  );
}
