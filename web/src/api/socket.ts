// The page's one WebSocket: requests with their replies, events, and reconnecting.
import { signal } from "@preact/signals";
import {
  type Gap,
  type Json,
  parseFrame,
  Refusal,
  randomId,
  type SessionEvent,
  unreachable,
} from "./protocol";
import { signedOut, socketQuery } from "./signIn";

const FIRST_RETRY_MS = 200;
const LAST_RETRY_MS = 3000;
const QUIET_MS = 15_000;

export interface Listener {
  opened?(): void;
  dropped?(): void;
  detached?(session: string): void;
  received?(event: SessionEvent | Gap): void;
}

export const connection = signal<"connecting" | "open" | "offline">("connecting");

const listeners: Listener[] = [];
const waiting = new Map<string, { resolve(reply: unknown): void; reject(error: Refusal): void }>();
let socket: WebSocket | undefined;
let retryMs = FIRST_RETRY_MS;
let retryTimer: ReturnType<typeof setTimeout> | undefined;
let quietChecks = 0;

export function listen(listener: Listener): void {
  listeners.push(listener);
  if (connection.value === "open") listener.opened?.();
}

/** Rejects with `unavailable` if the connection is down, or drops before the reply. */
export function request<Result = Json>(type: string, fields: Json, id = randomId(8)): Promise<Result> {
  return new Promise((resolve, reject) => {
    if (socket?.readyState !== WebSocket.OPEN) return reject(unreachable());
    waiting.set(id, { resolve: (reply) => resolve(reply as Result), reject });
    socket.send(JSON.stringify({ type, id, ...fields }));
  });
}

function receive(text: string): void {
  quietChecks = 0;
  const frame = parseFrame(text);
  if (!frame) return;
  if (frame.type === "detached") {
    for (const listener of listeners) listener.detached?.(frame.session);
    return;
  }
  if (frame.type !== "ok" && frame.type !== "refused") {
    for (const listener of listeners) listener.received?.(frame);
    return;
  }
  const caller = waiting.get(frame.id ?? "");
  waiting.delete(frame.id ?? "");
  if (frame.type === "ok") caller?.resolve(frame);
  else caller?.reject(new Refusal(frame.error));
}

function drop(): void {
  if (!socket) return;
  socket.onopen = socket.onmessage = socket.onclose = null;
  socket.close();
  socket = undefined;
  connection.value = "offline";
  for (const caller of waiting.values()) caller.reject(unreachable());
  waiting.clear();
  for (const listener of listeners) listener.dropped?.();
  retryTimer = setTimeout(open, retryMs * (0.5 + Math.random() / 2));
  retryMs = Math.min(retryMs * 2, LAST_RETRY_MS);
}

function open(): void {
  clearTimeout(retryTimer);
  if (socket || signedOut.peek()) return;
  quietChecks = 0;
  socket = new WebSocket(new URL(`v1/ws${socketQuery()}`, location.href).href.replace(/^http/, "ws"));
  socket.onmessage = (message) => receive(message.data);
  socket.onclose = drop;
  socket.onopen = () => {
    retryMs = FIRST_RETRY_MS;
    connection.value = "open";
    for (const listener of listeners) listener.opened?.();
  };
}

// A page cannot send WebSocket pings, so a request that changes nothing tells a quiet link from a dead one.
function checkLiveness(): void {
  quietChecks += 1;
  if (quietChecks === 2) request("detach", { session: randomId() }).catch(() => {});
  if (quietChecks > 3) drop();
}

export function connect(): void {
  open();
  addEventListener("online", open);
  addEventListener("offline", drop);
  signedOut.subscribe((isOver) => isOver && drop());
  setInterval(checkLiveness, QUIET_MS);
}
