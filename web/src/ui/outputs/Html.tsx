import { useLayoutEffect, useRef } from "preact/hooks";
import type { Json } from "../../api/protocol";
import { highlightPython } from "../../editor/highlight";
import { ansiToHtml } from "../../render/ansi";
import { sanitise, typesetMath } from "../../render/html";
import { markdownToHtml } from "../../render/markdown";
import { linkedFileUrl } from "../../state/folder";

interface Props {
  source: string;
  /** Turns the source into HTML, which is then sanitised. */
  convert?: (source: string) => string;
  class?: string;
  attachments?: Json;
}

export function Html({ source, convert, attachments, class: className }: Props) {
  const element = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const root = element.current as HTMLDivElement;
    root.replaceChildren(
      sanitise(convert ? convert(source) : source, { attachments, fileUrl: linkedFileUrl }),
    );
    // If KaTeX cannot be fetched, the TeX itself stays on show.
    typesetMath(root).catch(() => {});
  }, [source, convert, attachments]);
  return <div ref={element} class={className} />;
}

export const Markdown = (props: { source: string; attachments?: Json }) => (
  <Html class="prose foreign" convert={markdownToHtml} {...props} />
);

export const Python = ({ code }: { code: string }) => (
  <Html class="text listing" source={code} convert={highlightPython} />
);

export function Ansi({ text }: { text: string }) {
  const element = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const root = element.current as HTMLDivElement;
    if (text.includes("\x1b")) root.innerHTML = ansiToHtml(text);
    else root.textContent = text;
  }, [text]);
  return <div ref={element} class="text" />;
}
