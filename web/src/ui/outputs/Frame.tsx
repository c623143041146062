// Output that needs scripts. The frame has an origin of its own and a policy that allows no connection, so
// it can reach neither this page nor the API. The page hands it all that it needs.
import { signal } from "@preact/signals";
import { useEffect, useRef, useState } from "preact/hooks";
import { send } from "../../api/http";
import type { Json } from "../../api/protocol";
import type { Theme, ToFrame } from "../../frame/messages";
import type { FramePart } from "../../render/bundles";
import { describeError } from "../../state/notices";
import type { WidgetBridge } from "../../state/widgetBridge";
import { useNear } from "../hooks";

const MAX_HEIGHT_PX = 4000;
const THEME_PROPERTIES = [
  ..."page well hover line line-strong text muted accent accent-wash warning-line mono".split(" "),
  ..."ink-min ink-max".split(" "),
  ..."black red green yellow blue magenta cyan white".split(" ").map((colour) => `ansi-${colour}`),
].map((name) => `--${name}`);

const root = document.documentElement;
const themeChanges = signal(0);
new MutationObserver(() => (themeChanges.value += 1)).observe(root, { attributeFilter: ["data-theme"] });

function currentTheme(): Theme {
  const style = getComputedStyle(root);
  const colours = Object.fromEntries(THEME_PROPERTIES.map((name) => [name, style.getPropertyValue(name)]));
  return { isDark: root.dataset.theme === "dark", colours };
}

/** A frame may have the files that were built for frames, and only a widget's may ask about widgets. */
async function answer({ asset, model }: Json, bridge?: WidgetBridge): Promise<unknown> {
  if (typeof model === "string" && bridge) return bridge.model(model);
  const address = typeof asset === "string" && Object.hasOwn(FRAME_ASSETS, asset) && FRAME_ASSETS[asset];
  if (!address) throw new Error("The page has no such thing to give.");
  return (await send(address, { cache: "default" })).text();
}

function hostOf(address: unknown): string | undefined {
  return /^https?:\/\/([^/]{1,100})/.exec(String(address))?.[1];
}

export function Frame({ parts, bridge }: { parts: FramePart[]; bridge?: WidgetBridge }) {
  const box = useRef<HTMLDivElement>(null);
  const frame = useRef<HTMLIFrameElement>(null);
  const near = useNear(box);
  const [height, setHeight] = useState(0);
  const [loads, setLoads] = useState(0);
  const [blocked, setBlocked] = useState<string>();
  const isThemed = parts.every((part) => "plotly" in part || "widget" in part);
  const post = (message: ToFrame): void => frame.current?.contentWindow?.postMessage(message, "*");

  // The listener must be there before the frame is, which `near` sees to.
  useEffect(() => {
    const receive = ({ source, data }: MessageEvent): void => {
      if (!source || source !== frame.current?.contentWindow) return;
      if (data?.ready) setLoads((count) => count + 1);
      if (typeof data?.height === "number") setHeight(Math.min(data.height, MAX_HEIGHT_PX));
      if (typeof data?.question === "number")
        answer(data, bridge).then(
          (value) => post({ answer: data.question, value }),
          (error) => post({ answer: data.question, error: describeError(error) }),
        );
      if (data?.send) void bridge?.send(data.send);
      if (bridge && typeof data?.problem === "string") bridge.problem.value = data.problem.slice(0, 300);
      const host = hostOf(data?.blocked);
      if (host && host !== location.host) setBlocked(host);
    };
    if (bridge) bridge.post = post;
    addEventListener("message", receive);
    return () => removeEventListener("message", receive);
  }, [bridge]);

  useEffect(() => {
    if (loads && isThemed) post({ theme: currentTheme() });
  }, [loads, isThemed, themeChanges.value]);

  useEffect(() => {
    if (loads) post({ parts });
  }, [loads, parts]);

  return (
    <div ref={box} class={isThemed ? "framed themed" : "framed"}>
      {near && (
        <iframe
          key={isThemed}
          ref={frame}
          src="frame"
          sandbox="allow-scripts allow-downloads"
          title={bridge ? "Widget" : "Interactive output"}
          style={{ height: Math.max(height, 1) }}
        />
      )}
      {blocked && (
        <p class="remark">
          This output asked for something from {blocked}, which was not loaded. Have the library inline its
          resources, or ask the operator to add that site to <code>notebook.output_sources</code>.
        </p>
      )}
    </div>
  );
}
