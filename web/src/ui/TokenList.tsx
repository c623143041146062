// Tokens that are live, each with a button that revokes it.
import type { Scope } from "../api/protocol";
import type { Token } from "../api/tokens";
import { formatTime } from "../model/words";

export const listRights = (scopes: Scope[], type: "conjunction" | "disjunction"): string =>
  new Intl.ListFormat("en-GB", { type }).format(
    scopes.map((scope) => (scope === "execute" ? "run code" : scope)),
  );

export function TokenList(props: { title: string; tokens: Token[]; revoke(id: string): void }) {
  if (!props.tokens.length) return null;
  const newestFirst = [...props.tokens].sort((left, right) => right.created_at - left.created_at);
  return (
    <section class="links" aria-label={props.title}>
      <h3>{props.title}</h3>
      <ul>
        {newestFirst.map(({ id, label, scopes, approval, created_at, expires_at, workspace_access }) => (
          <li key={id}>
            <span>
              {label ? `${label}: can` : "Can"} {listRights(scopes, "conjunction")}
              {workspace_access && ", with the whole workspace"}
              {approval && ", with approval"}
              <small>
                Made {formatTime(created_at)} ·{" "}
                {expires_at ? `ends ${formatTime(expires_at)}` : "does not end"}
              </small>
            </span>
            <button type="button" onClick={() => props.revoke(id)}>
              Revoke
            </button>
          </li>
        ))}
      </ul>
    </section>
  );
}
