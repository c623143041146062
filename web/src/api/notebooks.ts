// The routes for saved notebooks.
import { call, listAll, send } from "./http";
import { refusedWith } from "./protocol";

export interface NotebookSummary {
  id: string;
  name: string;
  session?: string;
  version: number;
  updated_at: number;
  size: number;
}

export interface StoredNotebook {
  text: string;
  name: string;
  version: number;
}

const path = (id: string): string => `v1/notebooks/${encodeURIComponent(id)}`;

export const listNotebooks = (): Promise<NotebookSummary[]> => listAll("v1/notebooks", "notebooks");
export const deleteNotebook = (id: string): Promise<unknown> => call("DELETE", path(id));
export const renameNotebook = (id: string, name: string): Promise<NotebookSummary> =>
  call("PATCH", path(id), { name });

/** Gives "unchanged" if the server's copy is still at `knownVersion`. */
export async function fetchNotebook(
  id: string,
  knownVersion = 0,
): Promise<StoredNotebook | "unchanged" | "missing"> {
  try {
    const response = await send(`${path(id)}?unless_version=${knownVersion}`);
    if (response.status === 204) return "unchanged";
    return {
      text: await response.text(),
      name: decodeURIComponent(response.headers.get("Notebook-Name") ?? ""),
      version: Number(response.headers.get("Notebook-Version")),
    };
  } catch (error) {
    if (refusedWith(error, "not_found")) return "missing";
    throw error;
  }
}

/** Refused with `conflict` unless the server's copy is at `version`; 0 means that there is none. */
export async function storeNotebook(id: string, stored: StoredNotebook, session: string): Promise<number> {
  const query = `version=${stored.version}&name=${encodeURIComponent(stored.name)}&session=${session}`;
  const response = await send(`${path(id)}?${query}`, {
    method: "PUT",
    body: stored.text,
    headers: { "Content-Type": "application/x-ipynb+json" },
  });
  return ((await response.json()) as NotebookSummary).version;
}
