import type { Json } from "../api/protocol";

declare module "./notebook" {
  interface Run {
    readonly after?: number;
    readonly through?: number;
  }
  interface Notebook {
    readonly origin?: { text: string; json: Json };
  }
}

declare module "../api/protocol" {
  interface Identity {
    notebook_workspace?: string;
  }
  interface SessionSummary {
    skipped?: Skipped[];
  }
}
