import type { Prompt } from "../../api/protocol";
import { formatAge } from "../../model/words";
import { allowNotifications, inbox, notificationsAllowed, promptKey } from "../../state/inbox";
import { place, serverNow } from "../../state/page";
import { printedBefore } from "../../state/promptHistory";
import { sessionHref, sessionTitle } from "../../state/titles";
import { useLoaded } from "../hooks";
import { PromptForm } from "../Prompt";

function InboxForm({ prompt }: { prompt: Prompt }) {
  const printed = useLoaded(() => printedBefore(prompt), promptKey(prompt));
  return <PromptForm prompt={prompt} focused={false} printed={printed.value} />;
}

export function Inbox() {
  return (
    <div class="inbox">
      {inbox.value.length === 0 && (
        <p class="empty">Nothing is waiting for you. Questions from any of your sessions appear here.</p>
      )}
      {inbox.value.map((prompt) => (
        <div key={promptKey(prompt)}>
          <p class="origin">
            <a href={sessionHref(prompt.session)}>{sessionTitle(prompt.session)}</a>{" "}
            {formatAge(serverNow() - prompt.time)}
          </p>
          <InboxForm prompt={prompt} />
        </div>
      ))}
      <div class="buttons">
        {notificationsAllowed.value === "default" && (
          <button type="button" onClick={allowNotifications}>
            Notify me
          </button>
        )}
        {place.value?.kind !== "inbox" && <a href="./?inbox">Open as a page</a>}
      </div>
    </div>
  );
}
