// The notebook, and tabs for the files and the terminal that are open beside it.
import type { ComponentChildren, ComponentType } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { closeDocument, documents, frontDocument, type OpenDocument, titleOf } from "../state/documents";
import { notebookName } from "../state/page";
import { openPrompts } from "../state/session";
import { useLoaded } from "./hooks";
import { Icon, IconButton } from "./Icon";
import { Surroundings } from "./Surroundings";

type View = ComponentType<{ open: OpenDocument; inFront: boolean }>;

const VIEWS: Record<OpenDocument["kind"], () => Promise<View>> = {
  file: async () => (await import("./documents/FileView")).FileView,
  terminal: async () => (await import("./documents/TerminalView")).TerminalView,
};

function Pane({ open }: { open: OpenDocument }) {
  const { value: Loaded, problem } = useLoaded(VIEWS[open.kind], open.kind);
  const inFront = frontDocument.value === open;
  return (
    <main class="document" aria-label={titleOf(open)} hidden={!inFront}>
      {problem && <p class="problem">This part of the page could not be loaded, so reload it. {problem}</p>}
      {Loaded && <Loaded open={open} inFront={inFront} />}
    </main>
  );
}

function Tab({ open }: { open?: OpenDocument }) {
  const title = open ? titleOf(open) : notebookName.value;
  const inFront = frontDocument.value === open;
  const element = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const tab = element.current;
    if (inFront) tab?.parentElement?.scrollTo({ left: tab.offsetLeft - tab.offsetWidth });
  }, [inFront]);
  const show = (): void => {
    frontDocument.value = open;
  };
  return (
    <div ref={element} class="tab">
      <button type="button" title={open?.path.value} aria-current={inFront || undefined} onClick={show}>
        <Icon name={open?.kind ?? "notebook"} />
        <span class="label">{title}</span>
        {open?.unsaved.value && <span class="mark" role="img" aria-label="not saved" />}
        {!open && openPrompts.value.size > 0 && <span class="mark" role="img" aria-label="waiting for you" />}
      </button>
      {open && <IconButton icon="close" label={`Close ${title}`} onClick={() => closeDocument(open)} />}
    </div>
  );
}

export function Desk({ children }: { children: ComponentChildren }) {
  const covered = frontDocument.value !== undefined;
  // The window scrolls the notebook, and loses its place while that is hidden.
  const scrolled = useRef<number>();
  if (covered) scrolled.current ??= scrollY;
  useLayoutEffect(() => {
    if (covered || scrolled.current === undefined) return;
    document.querySelector<HTMLElement>(".cell[aria-current]")?.focus({ preventScroll: true });
    scrollTo({ top: scrolled.current });
    scrolled.current = undefined;
  }, [covered]);
  return (
    <div class="desk">
      {documents.value.length > 0 && (
        <nav key="tabs" class="tabs" aria-label="Open files">
          <Tab />
          {documents.value.map((open) => (
            <Tab key={open} open={open} />
          ))}
        </nav>
      )}
      <div key="notebook" hidden={covered}>
        <Surroundings />
        {children}
      </div>
      {documents.value.map((open) => (
        <Pane key={open} open={open} />
      ))}
    </div>
  );
}
