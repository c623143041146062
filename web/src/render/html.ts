// The one way that HTML from a kernel or a file enters the page: through DOMPurify, last.
import DOMPurify from "dompurify";
import { isObject, type Json } from "../api/protocol";
import { joinLines } from "../model/ipynb";

// No forms, so that an output cannot pass for a prompt; no style sheets, which would reach the whole page.
const RULES = {
  FORBID_TAGS: ["style", "form", "input", "button", "select", "textarea", "dialog"],
  FORBID_ATTR: ["autofocus", "tabindex", "popover", "popovertarget"],
  ALLOW_DATA_ATTR: false,
  SANITIZE_NAMED_PROPS: true,
  RETURN_DOM_FRAGMENT: true as const,
};
/** Any other class could borrow the look of the page's own controls. */
const KEPT_CLASS = /^(math|math-display|code-[a-z]+|alert|alert-[a-z]+|task|task-done)$/;

const NAMESPACES = { xmlns: "http://www.w3.org/2000/svg", "xmlns:xlink": "http://www.w3.org/1999/xlink" };

/** Within HTML an SVG can do without them, but as an image it cannot. */
function withNamespaces(svg: string): string {
  return svg.trimStart().replace(/<svg\b(?!:)[^>]*/, (tag) => {
    const missing = Object.entries(NAMESPACES).filter(([name]) => !new RegExp(`\\s${name}\\s*=`).test(tag));
    return `<svg${missing.map(([name, value]) => ` ${name}="${value}"`).join("")}${tag.slice(4)}`;
  });
}

export function imageUrl(type: string, value: unknown): string {
  const text = joinLines(value) ?? "";
  const isSvgText = type === "image/svg+xml" && text.includes("<");
  return isSvgText
    ? `data:${type},${encodeURIComponent(withNamespaces(text).toWellFormed())}`
    : `data:${type};base64,${text.replace(/\s/g, "")}`;
}

export interface Sources {
  attachments?: Json;
  /** The address of a file in the session's folder. */
  fileUrl(address: string): string;
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function resolve(address: string, sources: Sources): string {
  if (address.startsWith("attachment:")) {
    const bundle = sources.attachments?.[decode(address.slice("attachment:".length))];
    const [type, value] = Object.entries(isObject(bundle) ? bundle : {})[0] ?? [];
    return type?.startsWith("image/") ? imageUrl(type, value) : "";
  }
  if (/^([a-z][a-z\d+.-]*:|\/\/|#)/i.test(address)) return address;
  return sources.fileUrl(decode(address));
}

/** Where a link within the notebook leads: to an anchor, which DOMPurify has renamed, or to a heading. */
function targetOf(name: string): Element | undefined {
  const renamed = CSS.escape(`user-content-${name}`);
  const plain = (text: string): string => text.trim().replaceAll(" ", "-").toLowerCase();
  return (
    document.querySelector(`#${renamed}, a[name=${renamed}]`) ??
    [...document.querySelectorAll(".foreign :is(h1, h2, h3, h4, h5, h6)")].find(
      (heading) => plain(heading.textContent ?? "") === plain(name),
    )
  );
}

function followInnerLink(event: Event): void {
  event.preventDefault();
  const address = (event.currentTarget as Element).getAttribute("href") ?? "";
  targetOf(decode(address.slice(1)))?.scrollIntoView();
}

export function sanitise(html: string, sources: Sources): DocumentFragment {
  DOMPurify.addHook("uponSanitizeAttribute", (_node, attribute) => {
    const { attrName, attrValue } = attribute;
    if (attrName === "src" || attrName === "href") attribute.attrValue = resolve(attrValue, sources);
    if (attrName === "class")
      attribute.attrValue = attrValue
        .split(/\s+/)
        .filter((name) => KEPT_CLASS.test(name))
        .join(" ");
  });
  const fragment = DOMPurify.sanitize(html, RULES) ?? new DocumentFragment();
  DOMPurify.removeAllHooks();
  for (const link of fragment.querySelectorAll("a[href]:not([href^='#'])")) {
    link.setAttribute("target", "_blank");
    link.setAttribute("rel", "noopener noreferrer");
  }
  for (const link of fragment.querySelectorAll("a[href^='#']"))
    link.addEventListener("click", followInnerLink);
  return fragment;
}

export async function typesetMath(root: Element): Promise<void> {
  const formulas = root.querySelectorAll<HTMLElement>(".math");
  if (!formulas.length) return;
  const { typeset } = await import("./katex");
  for (const formula of formulas) typeset(formula);
}
