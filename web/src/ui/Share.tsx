// Makes links to the page's session, and lists and revokes those that still open it.
import type { Scope } from "../api/protocol";
import { createToken, listTokens, type Token } from "../api/tokens";
import { formatTime } from "../model/words";
import { home, sessionHome } from "../state/home";
import { can, notebook, sessionLink, viewer } from "../state/page";
import { ensureSession, hasSession } from "../state/session";
import { closeDialog, Modal } from "./Modal";
import { listRights, TokenList } from "./TokenList";
import { useTokenForm } from "./useTokenForm";

const ROLES: [string, Scope[]][] = [
  ["Watch", ["watch"]],
  ["Watch, answer and approve", ["watch", "answer", "approve"]],
  ["All that, and run code", ["watch", "answer", "approve", "execute"]],
];
const LIFETIMES: [string, number][] = [
  ["1 hour", 3600],
  ["1 day", 86_400],
  ["1 week", 604_800],
];
/** The gateway reads its clock twice while it makes a token. */
const CLOCK_SLACK_MS = 5000;

interface Made {
  id: string;
  link: string;
  /** Each way in which the link gives less than was chosen. */
  shortfalls: string[];
}

function findShortfalls(token: Token, chosen: Scope[], lifetimeS: number): string[] {
  const missing = chosen.filter((scope) => !token.scopes.includes(scope));
  const shortfalls = [];
  if (missing.length)
    shortfalls.push(`The guest cannot ${listRights(missing, "disjunction")}, because your own token cannot.`);
  if (token.approval && token.scopes.includes("execute"))
    shortfalls.push("The guest's code will wait for approval, as yours does.");
  if (token.expires_at && token.expires_at < token.created_at + lifetimeS * 1000 - CLOCK_SLACK_MS)
    shortfalls.push(
      `The link ends sooner than you chose, with your own token: ${formatTime(token.expires_at)}.`,
    );
  return shortfalls;
}

/** The workspace that the session works in, or will once it starts. */
const workspace = (): string | undefined => (hasSession.value ? sessionHome : home).value?.workspace;

async function makeLink(form: FormData): Promise<Made> {
  const chosen = ROLES[Number(form.get("role"))]?.[1] ?? [];
  const lifetimeS = Number(form.get("lifetime"));
  const scopes = chosen.filter(can);
  if (!scopes.length) throw new Error("Your own token has none of these rights, so it cannot give them.");
  const session = await ensureSession();
  const withWorkspace = form.has("workspace");
  if (workspace() && scopes.includes("execute") && !withWorkspace)
    throw new Error("A guest's code can read and change the whole workspace. Tick the box to allow that.");
  const made = await createToken({
    label: "Guest",
    scopes,
    session,
    later_sessions: false,
    expires_in_s: lifetimeS,
    workspace_access: withWorkspace || undefined,
  });
  const link = new URL(`${sessionLink(session)}&token=${made.token}`, location.href).href;
  return { id: made.id, link, shortfalls: findShortfalls(made, chosen, lifetimeS) };
}

async function loadLinks(): Promise<Token[]> {
  const tokens = await listTokens();
  const { session, incarnation } = notebook.peek().cursor;
  return tokens
    .filter((token) => token.session === session && (token.incarnation ?? incarnation) === incarnation)
    .filter((token) => !token.delegated && token.id !== viewer.peek()?.token_id);
}

function Choices() {
  return (
    <>
      <label>
        They can
        <select name="role">
          {ROLES.map(([label], index) => (
            <option key={label} value={index}>
              {label}
            </option>
          ))}
        </select>
      </label>
      <label>
        For
        <select name="lifetime">
          {LIFETIMES.map(([label, seconds]) => (
            <option key={label} value={seconds}>
              {label}
            </option>
          ))}
        </select>
      </label>
      {workspace() && (
        <label class="option">
          <input type="checkbox" name="workspace" />
          <span>Also share every file of the workspace “{workspace()}”, your other notebooks included</span>
        </label>
      )}
    </>
  );
}

const selectText = (input: HTMLInputElement | null): void => queueMicrotask(() => input?.select());

export function Share() {
  const { made, tokens, problem, report, submit, revoke } = useTokenForm(makeLink, loadLinks);
  return (
    <Modal label="Share this session" dismissed={closeDialog}>
      <h2>Share this session</h2>
      <p>
        Anyone with the link sees this session's{" "}
        {workspace() ? "code, output and variables" : "code, output, variables and files"}, and nothing else
        of yours. Once the session is closed, the link opens nothing.
      </p>
      <form onSubmit={submit}>
        {made ? (
          <label>
            Link
            <input ref={selectText} type="text" readOnly value={made.link} />
            <small>Opening it signs a browser in as the guest, so try it in a private window.</small>
          </label>
        ) : (
          <Choices />
        )}
        {!!made?.shortfalls.length && (
          <p class="problem" role="status">
            {made.shortfalls.join(" ")}
          </p>
        )}
        {problem && (
          <p class="problem" role="alert">
            {problem}
          </p>
        )}
        <div class="buttons">
          {made && navigator.clipboard && (
            <button
              key="copy"
              type="button"
              class="primary"
              onClick={() => navigator.clipboard.writeText(made.link).then(closeDialog, report)}
            >
              Copy
            </button>
          )}
          {!made && (
            <button key="make" type="submit" class="primary">
              Make a link
            </button>
          )}
          <button type="button" class="quiet" onClick={closeDialog}>
            Close
          </button>
        </div>
      </form>
      <TokenList title="Links that open this session" tokens={tokens} revoke={revoke} />
    </Modal>
  );
}
