// Where the open notebook lives, if it is a file in a workspace.
import { signal } from "@preact/signals";
import { viewer } from "./page";

export interface Home {
  workspace: string;
  /** The notebook's folder, in which its code starts; "" for the top. */
  folder: string;
  /** Its file, once it has been saved. */
  path?: string;
}

/** Undefined for a notebook that is kept in Redis, and on a session's page. */
export const home = signal<Home | undefined>(undefined);

/** Where the page's session works, if that is in a workspace. */
export const sessionHome = signal<Home | undefined>(undefined);

export const homeAt = (workspace: string, path: string): Home => ({
  workspace,
  path,
  folder: path.slice(0, Math.max(0, path.lastIndexOf("/"))),
});

/** For saving a new notebook there. Where the gateway would put it anyway, it is left free to choose. */
export const folderQuery = (place: Home | undefined): { workspace?: string; folder?: string } =>
  !place || (place.workspace === viewer.peek()?.notebook_workspace && !place.folder)
    ? {}
    : { workspace: place.workspace, folder: place.folder };

export const pathLink = (workspace: string, path: string): string =>
  `./?${new URLSearchParams({ workspace, path })}`;
