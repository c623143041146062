import { useRef } from "preact/hooks";
import { request } from "../../api/socket";
import { formatBytes } from "../../model/words";
import { sessionName } from "../../state/page";
import { busy, revision, sessionState } from "../../state/session";
import { useLoaded } from "../hooks";

interface Variable {
  name: string;
  type: string;
  size: number;
  shape?: number[];
  preview: string;
}

export function Variables() {
  const last = useRef<Variable[]>([]);
  const ready = sessionState.value === "ready";
  // Only an idle kernel can be asked, and asking a paused one would wake it.
  const load = async (): Promise<Variable[]> => {
    if (!ready) last.current = [];
    else if (!busy.value)
      last.current = (
        await request<{ variables: Variable[] }>("variables", { session: sessionName.value })
      ).variables;
    return last.current;
  };
  const { value = last.current, problem } = useLoaded(load, `${ready} ${busy.value} ${revision.value}`);
  const empty =
    sessionState.value === "paused"
      ? "The variables are kept while the session is paused."
      : busy.value
        ? "The variables are listed when the running cell ends."
        : "Variables appear here once a cell has made some.";
  return (
    <>
      {problem && !busy.value && <p class="problem">{problem}</p>}
      {value.length === 0 && !problem && <p class="empty">{empty}</p>}
      <dl class="variables">
        {value.map(({ name, type, size, shape, preview }) => (
          <div key={name}>
            <dt>
              <span class="label">{name}</span>
              <small>{[type, shape?.join(" × "), formatBytes(size)].filter(Boolean).join(" · ")}</small>
            </dt>
            <dd title={preview}>{preview}</dd>
          </div>
        ))}
      </dl>
    </>
  );
}
