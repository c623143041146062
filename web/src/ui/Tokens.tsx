// Makes tokens for a person's agents, and lists and revokes them.
import { useState } from "preact/hooks";
import type { Scope } from "../api/protocol";
import { createToken, listTokens, type NewToken, type Token } from "../api/tokens";
import { formatTime } from "../model/words";
import { can, viewer } from "../state/page";
import { closeDialog, Modal } from "./Modal";
import { TokenList } from "./TokenList";
import { useTokenForm } from "./useTokenForm";

/** Never `approve`, or one agent could approve another's work. */
const AGENT_SCOPES: Scope[] = ["execute", "watch", "answer"];
const LIFETIMES_IN_DAYS = [1, 7, 30, 90, 365];
const USUAL_DAYS = 30;

const makeToken = (form: FormData): Promise<NewToken> =>
  createToken({
    label: String(form.get("label")).trim(),
    scopes: AGENT_SCOPES.filter(can),
    expires_in_s: Number(form.get("days")) * 86_400,
    approval: form.has("approval"),
  });

/** Those for one session are share links, which the Share dialog lists. */
const loadTokens = async (): Promise<Token[]> =>
  (await listTokens()).filter((token) => !token.session && token.id !== viewer.peek()?.token_id);

function Choices() {
  return (
    <>
      <label>
        Name
        <input type="text" name="label" placeholder="Such as: laptop's agent" maxLength={60} required />
      </label>
      <label>
        For
        <select name="days">
          {LIFETIMES_IN_DAYS.map((days) => (
            <option key={days} value={days} selected={days === USUAL_DAYS}>
              {days === 1 ? "1 day" : `${days} days`}
            </option>
          ))}
        </select>
      </label>
      <label class="option">
        <input type="checkbox" name="approval" />
        <span>Ask me before it runs code or changes a file. It can still close sessions.</span>
      </label>
    </>
  );
}

function Copyable(props: { label: string; text: string; failed(error: unknown): void }) {
  const [isCopied, setCopied] = useState(false);
  const verb = isCopied ? "Copied" : "Copy";
  const copy = (): Promise<void> =>
    navigator.clipboard.writeText(props.text).then(() => setCopied(true), props.failed);
  return (
    <div class="copyable">
      <label>
        {props.label}
        <input type="text" readOnly value={props.text} onFocus={(event) => event.currentTarget.select()} />
      </label>
      {navigator.clipboard && (
        <button type="button" aria-label={`${verb}: ${props.label}`} onClick={copy}>
          {verb}
        </button>
      )}
    </div>
  );
}

function Made({ made, failed }: { made: NewToken; failed(error: unknown): void }) {
  const address = new URL("mcp?tools=core", location.href).href;
  const command = `claude mcp add --transport http kernelgate "${address}" --header "Authorization: Bearer ${made.token}"`;
  return (
    <>
      <p role="status">
        Copy it now: it is not shown again.{made.expires_at && ` It ends ${formatTime(made.expires_at)}.`}
      </p>
      <Copyable label="Token" text={made.token} failed={failed} />
      <Copyable label="Command for Claude Code" text={command} failed={failed} />
      <Copyable label="Address for other MCP clients" text={address} failed={failed} />
    </>
  );
}

export function Tokens() {
  const { made, tokens, problem, report, submit, revoke } = useTokenForm(makeToken, loadTokens);
  return (
    <Modal label="Tokens for agents" dismissed={closeDialog}>
      <h2>Tokens for agents</h2>
      <p>An agent with a token works as you, in all of your sessions and files.</p>
      <form onSubmit={submit}>
        {made ? <Made made={made} failed={report} /> : <Choices />}
        {problem && (
          <p class="problem" role="alert">
            {problem}
          </p>
        )}
        <div class="buttons">
          {!made && (
            <button type="submit" class="primary">
              Make a token
            </button>
          )}
          <button type="button" class="quiet" onClick={closeDialog}>
            Close
          </button>
        </div>
      </form>
      <TokenList title="Your tokens" tokens={tokens} revoke={revoke} />
    </Modal>
  );
}
