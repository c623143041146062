// The page that a notification's link opens: one prompt to answer, or why it no longer can be.
import type { ComponentChildren } from "preact";
import type { Answer } from "../api/protocol";
import type { PromptLink } from "../model/promptLink";
import { describeActor, describeValue } from "../model/words";
import { inbox } from "../state/inbox";
import { type Finding, finding, noteOwnAnswer } from "../state/linkedPrompt";
import { viewer } from "../state/page";
import { InboxItem } from "./panels/Inbox";

const ENDINGS: Record<Answer["outcome"], string> = {
  answered: "This was already answered",
  declined: "This was already declined",
  timeout: "The time to answer this ran out",
  cancelled: "This was withdrawn",
};

function Verdict({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <section class="verdict" role="status">
      <h2>{title}</h2>
      {children}
    </section>
  );
}

function Ended({ prompt, answer, here }: Finding & { state: "ended" }) {
  if (!prompt || !answer)
    return (
      <Verdict title="This is no longer waiting">
        <p>It was already answered, or it was withdrawn.</p>
      </Verdict>
    );
  return (
    <Verdict title={here ? "Your answer was sent" : ENDINGS[answer.outcome]}>
      <p class="answered">
        <span class="asked">{prompt.headline ?? prompt.question}</span>{" "}
        <strong>{describeValue(prompt.kind, answer)}</strong>{" "}
        {answer.by && viewer.value && <span class="by">by {describeActor(answer.by, viewer.value)}</span>}
      </p>
    </Verdict>
  );
}

function Found({ link }: { link: PromptLink }) {
  const found = finding.value;
  switch (found.state) {
    case "loading":
      return <p class="empty">Looking for the question…</p>;
    case "open":
      return <InboxItem prompt={found.prompt} answered={(reply) => noteOwnAnswer(found.prompt, reply)} />;
    case "ended":
      return <Ended {...found} />;
    case "gone":
      return (
        <Verdict title="This is no longer waiting">
          <p>The session “{link.session}” has ended, so there is nothing to answer.</p>
        </Verdict>
      );
    case "another user's":
      return (
        <Verdict title={`This is for ${link.user}`}>
          <p>
            You are signed in as {viewer.value?.user}. To answer it, sign out and then sign in as {link.user}.
          </p>
        </Verdict>
      );
    case "problem":
      return (
        <Verdict title="This cannot be shown now">
          <p class="problem">{found.reason}</p>
        </Verdict>
      );
  }
}

export function LinkedPrompt({ link }: { link: PromptLink }) {
  const others = inbox.value.filter(
    ({ session, seq }) => session !== link.session || seq !== link.seq,
  ).length;
  return (
    <div class="inbox">
      <Found link={link} />
      <div class="buttons">
        <a href="./?inbox">{others ? `Open the inbox: ${others} more waiting` : "Open the inbox"}</a>
      </div>
    </div>
  );
}
