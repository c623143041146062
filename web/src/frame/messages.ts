// What the page and a sandboxed frame say to each other.
import type { Json } from "../api/protocol";
import type { FramePart } from "../render/bundles";

export interface Theme {
  isDark: boolean;
  /** The page's colours, by the names of their CSS properties. */
  colours: Record<string, string>;
}

export interface WidgetMessage {
  id: string;
  comm: string;
  data: Json;
  buffers: (ArrayBuffer | ArrayBufferView)[];
}

export type Question = { asset: string } | { model: string };

export type ToFrame =
  | { parts: FramePart[] }
  | { theme: Theme }
  | { answer: number; value?: unknown; error?: string }
  | { comm: string; data: Json; buffers?: DataView[]; inReplyTo?: string }
  | { idle: string }
  | { closed: string }
  | { link: string };

/** What the frame's own script offers to the widgets' script, which is loaded later. */
export interface Host {
  ask<Value>(question: Question): Promise<Value>;
  tell(message: object): void;
  show(part: FramePart, element: HTMLElement): Promise<void>;
  /** The widgets' script sets this. */
  showWidget?(id: string, element: HTMLElement): Promise<void>;
}

declare global {
  var kernelgateHost: Host;
}
