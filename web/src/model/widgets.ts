// The state of a session's widgets, as their comm messages leave it. The widgets themselves live in frames.
import { type CommEvent, isObject, type Json } from "../api/protocol";

export const WIDGET_TYPE = "application/vnd.jupyter.widget-view+json";
/** Beyond this the oldest are forgotten, and asked for again if they are needed. */
const MAX_MODELS = 20_000;

export interface Model {
  /** Binary values are in their places, as DataViews. */
  readonly state: Json;
  /** The last event that the state includes. */
  readonly seq: number;
}

export type Models = Map<string, Model>;

export function widgetIn(data: Json): string | undefined {
  const view = data[WIDGET_TYPE];
  return isObject(view) && typeof view.model_id === "string" ? view.model_id : undefined;
}

export const decodeBuffer = (text: string): DataView =>
  new DataView(Uint8Array.from(atob(text), (character) => character.charCodeAt(0)).buffer);

export function encodeBuffer(buffer: ArrayBuffer | ArrayBufferView): string {
  const bytes = ArrayBuffer.isView(buffer)
    ? new Uint8Array(buffer.buffer, buffer.byteOffset, buffer.byteLength)
    : new Uint8Array(buffer);
  let text = "";
  for (let at = 0; at < bytes.length; at += 8192)
    text += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return btoa(text);
}

function withValueAt(holder: unknown, [key, ...rest]: unknown[], value: unknown): unknown {
  if (key === undefined) return value;
  if (Array.isArray(holder))
    return holder.map((item, index) => (index === key ? withValueAt(item, rest, value) : item));
  return isObject(holder) ? { ...holder, [`${key}`]: withValueAt(holder[`${key}`], rest, value) } : holder;
}

/** A message's `state`, with its buffers put back where `buffer_paths` says. */
export function stateIn(data: Json, buffers: readonly string[] = []): Json {
  let state: unknown = isObject(data.state) ? data.state : {};
  for (const [index, path] of (Array.isArray(data.buffer_paths) ? data.buffer_paths : []).entries())
    if (Array.isArray(path) && path.length)
      state = withValueAt(state, path, decodeBuffer(buffers[index] ?? ""));
  return state as Json;
}

/** The kernel sends only what an Output widget gains. It does the same, in notebook/capture.py. */
export function appendOutput(outputs: unknown, output: Json): Json[] {
  const earlier: Json[] = Array.isArray(outputs) ? outputs : [];
  const last = earlier.at(-1);
  return "text" in output && last && last.name === output.name
    ? [...earlier.slice(0, -1), { ...output, text: `${last.text}${output.text}` }]
    : [...earlier, output];
}

export const appendedBy = (content: unknown): Json | undefined =>
  isObject(content) && isObject(content.kernelgate_append) ? content.kernelgate_append : undefined;

/** The widgets that a `jslink` ties together; none for any other model. */
export const linkedBy = ({ state }: Model): string[] =>
  /LinkModel$/.test(String(state._model_name))
    ? [state.source, state.target].map((end) =>
        String(Array.isArray(end) && end[0]).replace("IPY_MODEL_", ""),
      )
    : [];

/** Gives the part of the state that changed, or nothing if the event is not news. */
export function applyComm(models: Models, event: CommEvent): Json | undefined {
  const { comm_id: id, target_name: target } = event.content;
  const data = isObject(event.content.data) ? event.content.data : {};
  const known = models.get(id);
  if (known ? event.seq <= known.seq : event.action !== "comm_open" || target !== "jupyter.widget")
    return undefined;
  if (event.action === "comm_close") {
    models.delete(id);
    return {};
  }
  const appended = appendedBy(data.content);
  const changed = appended
    ? { outputs: appendOutput(known?.state.outputs, appended) }
    : stateIn(data, event.buffers);
  models.set(id, { state: { ...known?.state, ...changed }, seq: event.seq });
  if (models.size > MAX_MODELS) models.delete(models.keys().next().value as string);
  return changed;
}
