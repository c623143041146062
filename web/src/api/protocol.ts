// The messages of the gateway's public protocol, as far as the page reads them.

export type Json = Record<string, unknown>;
export type Scope = "execute" | "watch" | "answer" | "approve" | "admin";
export type SessionState = "starting" | "ready" | "paused" | "lost" | "closed";
export type PromptKind = "text" | "secret" | "choice" | "multi" | "confirm" | "number" | "approval" | "tool";
export type Outcome = "answered" | "declined" | "timeout" | "cancelled";
export type Status = "ok" | "error" | "interrupted" | "timeout" | "crashed" | "lost" | "cancelled" | "denied";

export interface By {
  user: string;
  token_id: string;
  label?: string;
}

export interface Identity extends By {
  scopes: Scope[];
  /** The only session that this token may see. */
  session?: string;
  /** Whether the browser holds a sign-in: false without tokens, and for a signed-on person. */
  signed_in: boolean;
  /** The address by which a sign-on proxy named this person. */
  signed_on_as?: string;
  /** Where that proxy signs them out. */
  sign_out_url?: string;
  /** Whether the gateway is behind such a proxy, however this tab came in. */
  has_sign_on?: boolean;
  /** Where new notebooks go, if the gateway keeps them as files. */
  notebook_workspace?: string;
  time: number;
}

export interface Failure {
  code: string;
  message: string;
  retryable?: boolean;
  hint?: string;
  reason?: string;
}

export interface Prompt {
  session: string;
  seq: number;
  time: number;
  prompt: string;
  execution?: string | null;
  question: string;
  kind: PromptKind;
  options?: string[];
  free_text?: boolean;
  default?: unknown;
  /** A number with more digits than JavaScript keeps, as JSON text. */
  default_json?: string;
  by?: By;
  /** For an approval, `question` in parts: this, then `code`, then `details`. */
  headline?: string;
  details?: { title: string; text: string }[];
  expires_at?: number;
  code?: string;
  dependencies?: string[];
  name?: string;
  arguments?: unknown;
}

export interface Answer {
  outcome: Outcome;
  value?: unknown;
  value_json?: string;
  by?: By;
}

export interface Done {
  status: Status;
  variables: "kept" | "rolled_back" | "lost";
  undone?: string[];
  usage?: { wall_ms: number; cpu_ms: number; memory_mb: number };
  error?: Failure;
}

export type JobStatus = "ok" | "error" | "timeout" | "killed" | "lost";

export type JobEvent =
  | { type: "job_started"; job: string; command: string; subagent?: boolean; by?: By }
  | { type: "job_output"; job: string; name: "stdout" | "stderr"; text: string }
  | { type: "job_truncated"; job: string; bytes: number }
  | {
      type: "job_done";
      job: string;
      status: JobStatus;
      exit_code: number | null;
      reason?: string;
      wall_ms?: number;
    };

export type EventBody =
  | JobEvent
  | { type: "queued"; execution: string; code: string; by?: By; silent?: boolean }
  | { type: "started"; execution: string; count: number }
  | { type: "stream"; execution: string | null; name: "stdout" | "stderr"; text: string }
  | {
      type: "display" | "result";
      execution: string | null;
      data: Json;
      metadata?: Json;
      display_id?: string;
      update?: boolean;
    }
  | { type: "clear"; execution: string | null; wait: boolean }
  | { type: "error"; execution: string | null; ename: string; evalue: string; traceback: string[] }
  | {
      type: "comm";
      execution: string | null;
      action: string;
      content: { comm_id: string; target_name?: string; data?: unknown };
      buffers?: string[];
    }
  | { type: "truncated"; execution: string | null; bytes: number }
  | ({ type: "ask_user" } & Omit<Prompt, "session" | "seq" | "time">)
  | ({ type: "answered"; prompt: string; execution?: string | null } & Answer)
  | ({ type: "done"; execution: string; undoable?: string[] } & Done)
  | { type: "rewound"; undone: string[]; restored?: string[]; undoable: string[] }
  | { type: "points"; undoable: string[] }
  | { type: "status"; state: SessionState; worker?: string; reason?: string; expires_at?: number };

export type SessionEvent = EventBody & { session: string; seq: number; time: number };
export type CommEvent = SessionEvent & { type: "comm" };
export type Gap = { type: "gap"; session: string; from: number; to: number };
/** The socket has stopped following the session, which may be gone. */
export type Detached = { type: "detached"; session: string };
export type Reply = { type: "ok"; id: string } | { type: "refused"; id: string | null; error: Failure };

export interface SessionSummary {
  session: string;
  incarnation: string;
  state: SessionState;
  seq: number;
  worker?: string;
  created_at?: number;
  /** While it is paused or lost, when it will be closed; otherwise when its lifetime ends. */
  expires_at?: number;
  paused_ttl_s?: number;
  skipped?: Skipped[];
  options?: { workspace?: string; cwd?: string };
}

export interface Skipped {
  name: string;
  reason: string;
}

/** A refusal by the gateway, or `unavailable` when it could not be reached. */
export class Refusal extends Error {
  readonly code: string;
  readonly hint: string | undefined;
  readonly reason: string | undefined;

  constructor(failure: Failure) {
    super(failure.message);
    this.code = failure.code;
    this.hint = failure.hint;
    this.reason = failure.reason;
  }
}

export const unreachable = (): Refusal =>
  new Refusal({ code: "unavailable", message: "The server cannot be reached." });

export const refusedFor = (error: unknown, reason: string): boolean =>
  error instanceof Refusal && error.reason === reason;

export const refusedWith = (error: unknown, ...codes: string[]): boolean =>
  error instanceof Refusal && codes.includes(error.code);

export const isObject = (value: unknown): value is Json =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Checks a frame's envelope. The worker has already checked what a kernel put inside it. */
export function parseFrame(text: string): Reply | Gap | Detached | SessionEvent | undefined {
  const frame: unknown = JSON.parse(text);
  if (!isObject(frame)) return undefined;
  if (frame.type === "ok" || frame.type === "refused") return frame as Reply;
  if (frame.type === "detached") return frame as Detached;
  if (frame.type === "gap" && typeof frame.to === "number") return frame as Gap;
  if (typeof frame.session === "string" && typeof frame.seq === "number") return frame as SessionEvent;
  return undefined;
}

export function randomId(bytes = 6): string {
  const values = crypto.getRandomValues(new Uint8Array(bytes));
  return Array.from(values, (value) => value.toString(16).padStart(2, "0")).join("");
}
