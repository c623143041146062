// Where the open notebook lives, if it is a file in a workspace.
import { signal } from "@preact/signals";

export interface Home {
  workspace: string;
  /** The notebook's folder, in which its code starts; "" for the top. */
  folder: string;
  /** Its file, once it has been saved. */
  path?: string;
}

/** Undefined for a notebook that is kept in Redis, and on a session's page. */
export const home = signal<Home | undefined>(undefined);

export const homeAt = (workspace: string, path: string): Home => ({
  workspace,
  path,
  folder: path.slice(0, Math.max(0, path.lastIndexOf("/"))),
});

export const pathLink = (workspace: string, path: string): string =>
  `./?${new URLSearchParams({ workspace, path })}`;
export const newNotebookLink = (workspace: string, folder: string): string =>
  `./?${new URLSearchParams({ workspace, folder })}`;
