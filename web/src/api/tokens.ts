// The routes for tokens, which the page uses for share links.
import { call, listAll } from "./http";
import type { Scope } from "./protocol";

export interface Token {
  id: string;
  user: string;
  scopes: Scope[];
  approval: boolean;
  delegated?: boolean;
  session?: string;
  incarnation?: string;
  workspace_access?: boolean;
  label?: string;
  created_at: number;
  expires_at?: number;
}

export interface LinkOptions {
  scopes: Scope[];
  session: string;
  expires_in_s: number;
  workspace_access?: boolean;
}

export const listTokens = (): Promise<Token[]> => listAll("v1/tokens", "tokens");
export const revokeToken = (id: string): Promise<unknown> => call("DELETE", `v1/tokens/${id}`);
export const createToken = (options: LinkOptions): Promise<Token & { token: string }> =>
  call("POST", "v1/tokens", { ...options, label: "Guest", later_sessions: false });
