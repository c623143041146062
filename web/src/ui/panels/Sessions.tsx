import { useState } from "preact/hooks";
import { listAll } from "../../api/http";
import type { SessionSummary } from "../../api/protocol";
import { formatAge, formatTime } from "../../model/words";
import { closeSession } from "../../state/actions";
import { inbox } from "../../state/inbox";
import { attempt } from "../../state/notices";
import { editable, serverNow, sessionName } from "../../state/page";
import { sessionState } from "../../state/session";
import { loadTitles, sessionHref, sessionTitle } from "../../state/titles";
import { useLoaded } from "../hooks";
import { IconButton } from "../Icon";

async function load(): Promise<(SessionSummary & { title: string; href: string })[]> {
  const [sessions] = await Promise.all([listAll<SessionSummary>("v1/sessions", "sessions"), loadTitles()]);
  return sessions
    .filter(({ state }) => state !== "closed")
    .sort((left, right) => (right.created_at ?? 0) - (left.created_at ?? 0))
    .map((summary) => ({
      ...summary,
      title: sessionTitle(summary.session),
      href: sessionHref(summary.session),
    }));
}

export function Sessions() {
  const [closings, setClosings] = useState(0);
  const { value, problem } = useLoaded(load, `${sessionState.value} ${closings}`, 3000);
  const waiting = new Set(inbox.value.map((prompt) => prompt.session));
  const close = (session: string) =>
    attempt("close the session", () => closeSession(session)).then(() => setClosings(closings + 1));
  return (
    <>
      {problem && <p class="problem">{problem}</p>}
      {value?.length === 0 && (
        <p class="empty">
          No session is open. Those that your agents start appear here, to watch and to join.
        </p>
      )}
      <ul class="rows">
        {value?.map(({ session, state, title, href, created_at, expires_at }) => (
          <li key={session} class="row">
            <a href={href} aria-current={session === sessionName.value ? "page" : undefined}>
              <span class="label">{title}</span>
              <small class={`light ${waiting.has(session) ? "waiting" : state}`}>
                {waiting.has(session) ? "waiting for you" : state}
                {created_at ? ` · started ${formatAge(serverNow() - created_at)}` : ""}
                {expires_at ? ` · expires ${formatTime(expires_at)}` : ""}
              </small>
            </a>
            {editable.value && (
              <span class="row-tools">
                <IconButton icon="close" label={`Close ${title}`} onClick={() => close(session)} />
              </span>
            )}
          </li>
        ))}
      </ul>
    </>
  );
}
