import { useEffect, useMemo, useState } from "preact/hooks";
import { refusedWith } from "../../api/protocol";
import type { RichOutput } from "../../model/notebook";
import { textOf } from "../../render/bundles";
import { attempt, describeError } from "../../state/notices";
import { revision, sessionState } from "../../state/session";
import { WidgetBridge } from "../../state/widgetBridge";
import { findModel, knownModel, losses } from "../../state/widgets";
import { Frame } from "./Frame";
import { PlainText } from "./Text";

const SLOW_MS = 1000;

/** Most callbacks end at once, and a line that came and went would shake the page. */
function Waiting({ bridge }: { bridge: WidgetBridge }) {
  const oldest = bridge.waiting.value[0];
  const [slow, setSlow] = useState<string>();
  useEffect(() => {
    const timer = setTimeout(() => setSlow(oldest), SLOW_MS);
    return () => clearTimeout(timer);
  }, [oldest]);
  if (!oldest || slow !== oldest) return null;
  return (
    <div class="fold">
      <span>Waiting for Python</span>
      <button type="button" class="link" onClick={() => attempt("stop it", () => bridge.interrupt())}>
        Stop
      </button>
    </div>
  );
}

function LiveWidget({ id }: { id: string }) {
  const bridge = useMemo(() => new WidgetBridge(), []);
  const parts = useMemo(() => [{ widget: id }], [id]);
  useEffect(() => bridge.stop, [bridge]);
  return (
    <>
      <Frame parts={parts} bridge={bridge} />
      {bridge.printed.value && <PlainText text={bridge.printed.value} />}
      {bridge.problem.value && (
        <p class="remark" role="status">
          {bridge.problem.value}
        </p>
      )}
      <Waiting bridge={bridge} />
    </>
  );
}

async function whyMissing(id: string): Promise<string | undefined> {
  const state = sessionState.peek();
  if (state === "unknown") return undefined;
  try {
    return (await findModel(id))
      ? undefined
      : "The session no longer has this widget. Run the cell to make it again.";
  } catch (error) {
    if (!refusedWith(error, "conflict")) return `This widget could not be loaded. ${describeError(error)}`;
    return `This widget is shown once the session ${state === "ready" ? "is idle" : "has resumed"}.`;
  }
}

export function Widget({ id, output }: { id: string; output: RichOutput }) {
  const [{ reason }, setFound] = useState<{ reason?: string }>({});
  const isKnown = knownModel(id) !== undefined;
  useEffect(() => {
    let current = !isKnown;
    if (current) void whyMissing(id).then((why) => current && setFound({ reason: why }));
    return () => {
      current = false;
    };
  }, [id, isKnown, losses.value, revision.value, sessionState.value]);
  if (isKnown) return <LiveWidget key={id} id={id} />;
  if (!reason) return null;
  return (
    <>
      <PlainText text={textOf(output.data, "text/plain")} />
      <p class="remark">{reason}</p>
    </>
  );
}
