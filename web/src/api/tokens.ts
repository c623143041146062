// The routes for tokens, which the page uses for share links and for agents.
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

export type NewToken = Token & { token: string };

export interface TokenOptions {
  label: string;
  scopes: Scope[];
  expires_in_s: number;
  approval?: boolean;
  session?: string;
  later_sessions?: boolean;
  workspace_access?: boolean;
}

export const listTokens = (): Promise<Token[]> => listAll("v1/tokens", "tokens");
export const revokeToken = (id: string): Promise<unknown> => call("DELETE", `v1/tokens/${id}`);
export const createToken = (options: TokenOptions): Promise<NewToken> => call("POST", "v1/tokens", options);
