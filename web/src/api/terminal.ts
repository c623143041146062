// The socket of a session's terminal. After a break it goes back to the same shell, at the byte where it was.
import { sessionPath } from "./http";
import { signedOut, socketQuery } from "./signIn";

const RETRY_MS = 1000;
const MAX_MESSAGE_BYTES = 65_536;
/** A page cannot slow a socket, so past this it lets go until the screen has caught up. */
const MAX_UNDRAWN_BYTES = 4_000_000;

export type TerminalState = { is: "connecting" | "attached" } | { is: "ended"; why: string };

export interface Screen {
  size(): { cols: number; rows: number };
  write(bytes: Uint8Array, drawn: () => void): void;
  note(text: string): void;
  changed(state: TerminalState): void;
}

type Message =
  | { type: "attached"; pid: number; offset: number; skipped?: number }
  | { type: "exit"; exit_code: number; reason?: string }
  | { type: "refused"; error: { message: string } };

export class TerminalLink {
  private socket?: WebSocket;
  private isClosed = false;
  private place?: { pid: number; offset: number };
  private undrawn = 0;
  private lastWord = "";

  constructor(
    private readonly session: string,
    private readonly screen: Screen,
  ) {
    this.connect();
  }

  /** False if there is no connection to take them. */
  send(bytes: Uint8Array): boolean {
    if (this.socket?.readyState !== WebSocket.OPEN) return false;
    for (let at = 0; at < bytes.length; at += MAX_MESSAGE_BYTES)
      this.socket.send(bytes.subarray(at, at + MAX_MESSAGE_BYTES));
    return true;
  }

  resize(): void {
    if (this.socket?.readyState === WebSocket.OPEN)
      this.socket.send(JSON.stringify({ type: "resize", ...this.screen.size() }));
  }

  /** The shell goes on running. */
  close(): void {
    this.isClosed = true;
    this.letGo();
  }

  private letGo(): void {
    if (!this.socket) return;
    this.socket.onmessage = this.socket.onclose = null;
    this.socket.close();
    this.socket = undefined;
  }

  private connect(): void {
    if (this.isClosed || signedOut.peek()) return;
    const url = new URL(`${sessionPath(this.session)}/terminal${socketQuery()}`, location.href);
    for (const [name, value] of Object.entries({ events: true, ...this.screen.size(), ...this.place }))
      url.searchParams.set(name, String(value));
    this.lastWord = "";
    this.socket = new WebSocket(url.href.replace(/^http/, "ws"));
    this.socket.binaryType = "arraybuffer";
    this.socket.onmessage = ({ data }) =>
      typeof data === "string" ? this.hear(JSON.parse(data)) : this.draw(new Uint8Array(data));
    this.socket.onclose = (event) => this.closed(event);
  }

  private hear(message: Message): void {
    if (message.type === "attached") {
      if (this.place && message.skipped) this.screen.note("Some output was skipped.");
      this.place = { pid: message.pid, offset: message.offset };
      this.screen.changed({ is: "attached" });
      this.resize();
    } else if (message.type === "exit")
      this.lastWord = message.reason
        ? `The shell ended (${message.reason}).`
        : `The shell exited with ${message.exit_code}.`;
    else if (message.type === "refused") this.lastWord = message.error.message;
  }

  private draw(bytes: Uint8Array): void {
    if (this.place) this.place.offset += bytes.length;
    this.undrawn += bytes.length;
    const letsGo = this.undrawn > MAX_UNDRAWN_BYTES;
    if (letsGo) this.letGo();
    this.screen.write(bytes, () => {
      this.undrawn -= bytes.length;
      if (letsGo) this.connect();
    });
  }

  private closed({ code, reason }: CloseEvent): void {
    this.socket = undefined;
    // A refusal is 4000 plus its HTTP status. Only those of the 400s would come again.
    const isOver = code === 1000 || (code >= 4400 && code < 4500);
    this.screen.changed(
      isOver ? { is: "ended", why: this.lastWord || reason || "The shell ended." } : { is: "connecting" },
    );
    if (!isOver) setTimeout(() => this.connect(), RETRY_MS);
  }
}
