// Joins the widgets in one frame to the session. What a widget sends becomes an `execute` with `comm`, so the
// server's scopes and approval judge it like any other code.
import { signal } from "@preact/signals";
import {
  type CommEvent,
  isObject,
  type Json,
  randomId,
  refusedWith,
  type SessionEvent,
} from "../api/protocol";
import { listen, request } from "../api/socket";
import type { ToFrame, WidgetMessage } from "../frame/messages";
import { decodeBuffer, encodeBuffer } from "../model/widgets";
import { describeError } from "./notices";
import { can, sessionName } from "./page";
import { onEvent, sessionState } from "./session";
import { type Follower, findModel, follow, knownModel, linksOf } from "./widgets";

const MAX_UNDER_WAY = 100;
const MAX_PRINTED_CHARACTERS = 20_000;

/** By execution. */
const underWay = new Map<string, { bridge: WidgetBridge; message: WidgetMessage }>();

export class WidgetBridge implements Follower {
  readonly held = new Set<string>();
  /** Why the last change did not reach Python. */
  readonly problem = signal<string | undefined>(undefined);
  /** What the last callback printed or raised outside any Output widget. */
  readonly printed = signal("");
  /** The executions that have not ended. */
  readonly waiting = signal<readonly string[]>([]);
  post: (message: ToFrame) => void = () => {};
  readonly stop = follow(this);

  async model(id: string): Promise<{ state: Json; links: string[] }> {
    await findModel(id);
    const model = knownModel(id);
    if (!model) throw new Error("The session no longer has this widget.");
    this.held.add(id);
    return { state: model.state, links: linksOf(id) };
  }

  changed(id: string, state: Json, event?: CommEvent): void {
    const data = event?.content.data;
    const method = isObject(data) ? data.method : undefined;
    if (!this.held.has(id)) this.post({ link: id });
    else if (method === "custom")
      this.post({ comm: id, data: data as Json, buffers: event?.buffers?.map(decodeBuffer) });
    else {
      const parent = underWay.get(event?.execution ?? "");
      const inReplyTo = parent?.bridge === this ? parent.message.id : undefined;
      this.post({ comm: id, data: { method: method ?? "update", state }, inReplyTo });
    }
  }

  closed(id: string): void {
    this.held.delete(id);
    this.post({ closed: id });
  }

  async send(message: WidgetMessage): Promise<void> {
    if (!this.held.has(message.comm) || !isObject(message.data)) return;
    if (!can("execute")) return this.end(message, "You can watch this widget, but not change it.");
    // A click or a key in the frame counts for the page too. A widget's own timer does not.
    if (sessionState.peek() === "paused" && navigator.userActivation?.isActive === false)
      return this.end(message, "The session is paused. Use the widget to wake it.");
    if (this.waiting.peek().length >= MAX_UNDER_WAY)
      return this.end(
        message,
        "This widget sends faster than the session answers, so a message was dropped.",
      );
    const execution = `widget_${randomId(8)}`;
    underWay.set(execution, { bridge: this, message });
    this.waiting.value = [...this.waiting.peek(), execution];
    try {
      const comm = {
        action: "comm_msg",
        content: { comm_id: message.comm, data: message.data },
        buffers: message.buffers.map(encodeBuffer),
      };
      const fields = { code: "", silent: true, interactive: false, client: { notebook: true }, comm };
      await request("execute", { session: sessionName.peek(), ...fields }, execution);
    } catch (error) {
      const needsApproval = refusedWith(error, "forbidden") && describeError(error).includes("approver");
      const reason = needsApproval
        ? "Code needs approval here, and a widget's cannot be shown to an approver. Set its value in a cell instead."
        : describeError(error);
      finish(execution, `The change was not made. ${reason}`);
    }
  }

  /** Lets the widget send again. After a failure it first goes back to what Python has. */
  end(message: WidgetMessage, problem?: string): void {
    this.problem.value = problem;
    const known = knownModel(message.comm)?.state;
    if (problem && known && isObject(message.data.state)) {
      const state = Object.fromEntries(Object.keys(message.data.state).map((name) => [name, known[name]]));
      this.post({ comm: message.comm, data: { method: "echo_update", state }, inReplyTo: message.id });
    }
    this.post({ idle: message.id });
  }

  async interrupt(): Promise<void> {
    for (const execution of this.waiting.peek().toReversed())
      await request("interrupt", { session: sessionName.peek(), execution });
  }
}

function finish(execution: string, problem?: string): void {
  const sent = underWay.get(execution);
  if (!sent) return;
  underWay.delete(execution);
  sent.bridge.waiting.value = sent.bridge.waiting.peek().filter((other) => other !== execution);
  sent.bridge.end(sent.message, problem);
}

function receive(event: SessionEvent): void {
  const execution = ("execution" in event && event.execution) || "";
  const printed = underWay.get(execution)?.bridge.printed;
  if (!printed) return;
  const print = (text: string): void => {
    printed.value = (printed.peek() + text).slice(-MAX_PRINTED_CHARACTERS);
  };
  if (event.type === "started" || event.type === "clear") printed.value = "";
  if (event.type === "stream") print(event.text);
  if (event.type === "error") print(`${event.traceback.join("\n")}\n`);
  if (event.type === "display" && !event.update)
    print(`${event.data["text/plain"] ?? ""} (to see it drawn, display it in an Output widget)\n`);
  if (event.type !== "done") return;
  const ran = event.status === "ok" || event.status === "error";
  finish(
    execution,
    ran ? undefined : (event.error?.message ?? `The widget's code did not finish: ${event.status}.`),
  );
}

onEvent(receive);
listen({
  dropped() {
    for (const execution of [...underWay.keys()])
      finish(execution, "The connection dropped, so the last change may not have been made.");
  },
});
