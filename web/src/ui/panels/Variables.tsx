import { useRef, useState } from "preact/hooks";
import { request } from "../../api/socket";
import { formatBytes, plural } from "../../model/words";
import { sessionName } from "../../state/page";
import { busy, revision, sessionState } from "../../state/session";
import { useLoaded } from "../hooks";
import { TableDialog } from "../tables/TableDialog";

interface Variable {
  name: string;
  type: string;
  size: number;
  shape?: number[];
  preview: string;
}

interface Listing {
  variables: Variable[];
  more?: number;
}

export function Variables() {
  const last = useRef<Listing>({ variables: [] });
  const [opened, setOpened] = useState<string>();
  const ready = sessionState.value === "ready";
  // Only an idle kernel can be asked. The request can cross a pause, which it must not undo.
  const load = async (): Promise<Listing> => {
    if (!ready) last.current = { variables: [] };
    else if (!busy.value)
      last.current = await request<Listing>("variables", { session: sessionName.value, wake: false });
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
      {value.more && <p class="remark">Not listed: {plural(value.more, "more variable")}.</p>}
      {value.variables.length === 0 && !problem && <p class="empty">{empty}</p>}
      <dl class="variables">
        {value.variables.map(({ name, type, size, shape, preview }) => (
          <div key={name}>
            <dt>
              <span class="label">{name}</span>
              <small>
                {[type, shape?.map((length) => length.toLocaleString("en")).join(" × "), formatBytes(size)]
                  .filter(Boolean)
                  .join(" · ")}
              </small>
            </dt>
            <dd title={preview}>{preview}</dd>
            {(type === "DataFrame" || type === "Series") && (
              <dd>
                <button
                  type="button"
                  class="link"
                  aria-label={`Open ${name} as a table`}
                  onClick={() => setOpened(name)}
                >
                  Open as a table
                </button>
              </dd>
            )}
          </div>
        ))}
      </dl>
      {opened && <TableDialog variable={opened} close={() => setOpened(undefined)} />}
    </>
  );
}
