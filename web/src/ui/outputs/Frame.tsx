// Output that needs scripts. The frame has an origin of its own and a policy that allows no connection, so
// it can reach neither this page nor the API. The page hands it all that it needs.
import { useEffect, useRef, useState } from "preact/hooks";
import { send } from "../../api/http";
import type { Output } from "../../model/notebook";
import { type FramePart, libraryFor } from "../../render/bundles";
import { attempt } from "../../state/notices";
import { notebook } from "../../state/page";
import { useNear } from "../hooks";

const MAX_HEIGHT_PX = 4000;

async function withLibraries(output: Output, parts: FramePart[]): Promise<FramePart[]> {
  if (!parts.some((part) => "plotly" in part))
    return [...libraryFor(output, notebook.peek().cells), ...parts];
  const response = await send(PLOTLY_SCRIPT, { cache: "default" });
  return [{ script: await response.text() }, ...parts];
}

function hostOf(address: unknown): string | undefined {
  return /^https?:\/\/([^/]{1,100})/.exec(String(address))?.[1];
}

export function Frame({ output, parts }: { output: Output; parts: FramePart[] }) {
  const box = useRef<HTMLDivElement>(null);
  const frame = useRef<HTMLIFrameElement>(null);
  const near = useNear(box);
  const [height, setHeight] = useState(0);
  const [loads, setLoads] = useState(0);
  const [blocked, setBlocked] = useState<string>();

  // The listener must be there before the frame is, which `near` sees to.
  useEffect(() => {
    const receive = ({ source, data }: MessageEvent): void => {
      if (!source || source !== frame.current?.contentWindow) return;
      if (data?.ready) setLoads((count) => count + 1);
      if (typeof data?.height === "number") setHeight(Math.min(data.height, MAX_HEIGHT_PX));
      const host = hostOf(data?.blocked);
      if (host && host !== location.host) setBlocked(host);
    };
    addEventListener("message", receive);
    return () => removeEventListener("message", receive);
  }, []);

  useEffect(() => {
    if (!loads) return;
    void attempt("show an output", async () => {
      const all = await withLibraries(output, parts);
      frame.current?.contentWindow?.postMessage({ parts: all }, "*");
    });
  }, [loads, output]);

  return (
    <div ref={box} class="framed">
      {near && (
        <iframe
          ref={frame}
          src="frame"
          sandbox="allow-scripts allow-downloads"
          title="Interactive output"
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
