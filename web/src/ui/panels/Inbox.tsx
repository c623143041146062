import type { Prompt } from "../../api/protocol";
import { formatAge, plural } from "../../model/words";
import {
  allowNotifications,
  inbox,
  notificationsAllowed,
  promptKey,
  type Reply,
  unlisted,
} from "../../state/inbox";
import { place, serverNow } from "../../state/page";
import { printedBefore } from "../../state/promptHistory";
import { sessionHref, sessionTitle } from "../../state/titles";
import { useLoaded } from "../hooks";
import { PromptForm } from "../Prompt";

export function InboxItem({ prompt, answered }: { prompt: Prompt; answered?: (reply: Reply) => void }) {
  const printed = useLoaded(() => printedBefore(prompt), promptKey(prompt));
  return (
    <div>
      <p class="origin">
        <a href={sessionHref(prompt.session)}>{sessionTitle(prompt.session)}</a>{" "}
        {formatAge(serverNow() - prompt.time)}
      </p>
      <PromptForm prompt={prompt} focused={false} printed={printed.value} answered={answered} />
    </div>
  );
}

export function Inbox() {
  return (
    <div class="inbox">
      {inbox.value.length + unlisted.value === 0 && (
        <p class="empty">Nothing is waiting for you. Questions from any of your sessions appear here.</p>
      )}
      {inbox.value.map((prompt) => (
        <InboxItem key={promptKey(prompt)} prompt={prompt} />
      ))}
      {unlisted.value > 0 && (
        <p class="remark" role="status">
          Too large to list here: {plural(unlisted.value, "more question")}. Answer these first, or open the
          session that asks.
        </p>
      )}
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
