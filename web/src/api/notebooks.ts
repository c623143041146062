// The routes for saved notebooks.
import { call, listAll, send } from "./http";
import { Refusal, refusedWith } from "./protocol";

export interface NotebookSummary {
  id: string;
  name: string;
  session?: string;
  version: number;
  updated_at: number;
  size: number;
  /** These two are there if it is a file. */
  workspace?: string;
  path?: string;
}

export type NotebookHeading = Pick<NotebookSummary, "name" | "session" | "version" | "workspace" | "path">;

export interface Fetched extends NotebookHeading {
  /** Absent if the notebook is still at the known version. */
  body?: { state: string; file: Uint8Array };
}

export interface Saving {
  state: string;
  text: string;
  session: string;
  /** The one that this replaces; 0 if there is none. */
  version: number;
  name?: string;
  /** For a new notebook's file. */
  workspace?: string;
  folder?: string;
}

const path = (id: string): string => `v1/notebooks/${encodeURIComponent(id)}`;

export const listNotebooks = (): Promise<NotebookSummary[]> => listAll("v1/notebooks", "notebooks");
export const deleteNotebook = (id: string): Promise<unknown> => call("DELETE", path(id));
export const renameNotebook = (id: string, name: string): Promise<NotebookSummary> =>
  call("PATCH", path(id), { name });
export const findNotebookAt = (workspace: string | undefined, file: string): Promise<NotebookSummary> =>
  call("POST", "v1/notebooks", { workspace, path: file });

/** The notebooks in that folder, or the one that is that file. */
export const notebooksWithin = async (workspace: string, place: string): Promise<NotebookSummary[]> =>
  (await listNotebooks()).filter(
    (found) => found.workspace === workspace && `${found.path}/`.startsWith(`${place}/`),
  );

/** Call after moving its file, so that it keeps its id. */
export const notebookMoved = (id: string, file: string): Promise<unknown> =>
  call("PATCH", path(id), { path: file });

/** Gives the refusal, which says what is missing, if there is no such notebook. */
export async function fetchNotebook(id: string, knownVersion = 0): Promise<Fetched | Refusal> {
  let response: Response;
  try {
    response = await send(`${path(id)}?with_state=true&unless_version=${knownVersion}`);
  } catch (error) {
    if (error instanceof Refusal && refusedWith(error, "not_found")) return error;
    throw error;
  }
  const header = (name: string): string | undefined =>
    decodeURIComponent(response.headers.get(`Notebook-${name}`) ?? "") || undefined;
  const heading = {
    name: header("Name") ?? "",
    session: header("Session"),
    version: Number(header("Version")),
    workspace: header("Workspace"),
    path: header("Path"),
  };
  if (response.status === 204) return heading;
  const bytes = new Uint8Array(await response.arrayBuffer());
  // A gateway of release 0.1 sends the file alone.
  const start = response.headers.has("Notebook-With-State") ? bytes.indexOf(10) + 1 : 0;
  const state = new TextDecoder().decode(bytes.subarray(0, Math.max(0, start - 1)));
  return { ...heading, body: { state, file: bytes.subarray(start) } };
}

/** Refused with `conflict` unless the server's copy is at `version`. */
export async function storeNotebook(id: string, { state, text, ...rest }: Saving): Promise<NotebookSummary> {
  const query = Object.entries(rest).flatMap(([name, value]) =>
    value === undefined ? [] : [`${name}=${encodeURIComponent(value)}`],
  );
  const put = (withState: boolean): Promise<Response> =>
    send(`${path(id)}?with_state=${withState}&${query.join("&")}`, {
      method: "PUT",
      body: withState ? `${state}\n${text}` : text,
      headers: { "Content-Type": "application/x-ipynb+json" },
    });
  // A gateway of release 0.1 takes the file alone.
  const response = await put(true).catch((error) =>
    refusedWith(error, "bad_request") && error.message.includes("more follows")
      ? put(false)
      : Promise.reject(error),
  );
  return response.json();
}
