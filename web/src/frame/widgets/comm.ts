// A comm as Jupyter's widgets expect one, carried by messages to and from the page.
import { type ICallbacks, type IClassicComm, uuid } from "@jupyter-widgets/base";
import type { Json } from "../../api/protocol";
import type { WidgetMessage } from "../messages";

const awaitingIdle = new Map<string, ICallbacks | undefined>();

export function reportIdle(id: string): void {
  const callbacks = awaitingIdle.get(id);
  awaitingIdle.delete(id);
  callbacks?.iopub?.status?.({ content: { execution_state: "idle" } } as never);
}

export class Comm implements IClassicComm {
  readonly target_name = "jupyter.widget";
  /** What came before the model was made. */
  private early: object[] = [];
  private handle = (message: object): void => void this.early.push(message);
  closed: (message: object) => void = () => {};

  constructor(readonly comm_id: string) {}

  receive(data: Json, buffers: DataView[] = [], inReplyTo?: string): void {
    this.handle({ content: { data }, buffers, parent_header: { msg_id: inReplyTo } });
  }

  send(
    data: unknown,
    callbacks?: ICallbacks,
    _metadata?: object,
    buffers: WidgetMessage["buffers"] = [],
  ): string {
    // Through JSON, since a model stands for itself there by its id.
    const message: WidgetMessage = {
      id: uuid(),
      comm: this.comm_id,
      data: JSON.parse(JSON.stringify(data)),
      buffers,
    };
    awaitingIdle.set(message.id, callbacks);
    kernelgateHost.tell({ send: message });
    return message.id;
  }

  // Python opens and closes the comms. A frame that goes away must not close a widget for everyone.
  open = (): string => "";
  close = (): string => "";

  on_msg(handle: (message: object) => void): void {
    // The model calls this from its constructor, before it is ready for a message.
    queueMicrotask(() => {
      this.handle = handle;
      for (const message of this.early.splice(0)) handle(message);
    });
  }

  on_close(closed: (message: object) => void): void {
    this.closed = closed;
  }
}
