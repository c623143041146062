// What a new session gets: its environment and, on a person's own folder, the network.
import { computed, signal } from "@preact/signals";
import { call } from "../api/http";
import { refusedWith } from "../api/protocol";
import { home } from "./home";
import { sessionName, viewer } from "./page";

/** What `kernelgate notebook` calls the folder's own virtual environment. */
const PROJECT_ENVIRONMENT = "venv";

export interface Environment {
  environment: string;
  python?: string;
}

export interface Reach {
  path: string;
  read_only: string[];
  also_reads: string[];
  network: boolean;
  network_allow: string[];
  confined: boolean;
}

export const environments = signal<readonly Environment[]>([]);
const workspaces = signal<readonly { workspace: string; reach?: Reach }[]>([]);
const choices = signal<Record<string, string>>({});

export const reachOf = (name: string | undefined): Reach | undefined =>
  workspaces.value.find(({ workspace }) => workspace === name)?.reach;
export const isProjects = (environment: string): boolean =>
  environment === PROJECT_ENVIRONMENT && reachOf(home.value?.workspace) !== undefined;

const storageKey = (): string => `kernelgate/environment${location.pathname}${sessionName.value}`;

function storedChoice(): string | null {
  try {
    return localStorage.getItem(storageKey());
  } catch {
    return null;
  }
}

export function rememberEnvironment(environment: string): void {
  choices.value = { ...choices.peek(), [sessionName.peek()]: environment };
  try {
    localStorage.setItem(storageKey(), environment);
  } catch {
    // Storage is forbidden or full, so the choice lasts as long as the page or the session.
  }
}

export const nextEnvironment = computed(() => {
  const offered = environments.value.map(({ environment }) => environment);
  const chosen = choices.value[sessionName.value] ?? storedChoice();
  return offered.find((name) => name === chosen) ?? offered.find(isProjects) ?? "default";
});

async function listOrNone<Item>(kind: string): Promise<Item[]> {
  try {
    return (await call<Record<string, Item[]>>("GET", `v1/${kind}`))[kind] ?? [];
  } catch (error) {
    if (refusedWith(error, "forbidden", "not_found")) return [];
    throw error;
  }
}

let loading: Promise<void> | undefined;

export function loadSurroundings(): Promise<void> {
  if (viewer.peek()?.session) return Promise.resolve();
  loading ??= Promise.all([
    listOrNone<Environment>("environments"),
    listOrNone<{ workspace: string }>("workspaces"),
  ]).then(
    (lists) => {
      [environments.value, workspaces.value] = lists;
    },
    (error) => {
      loading = undefined;
      throw error;
    },
  );
  return loading;
}

/** Fields for `create`. */
export async function chosenOptions(): Promise<{ environment?: string; network?: boolean }> {
  await loadSurroundings();
  const environment = nextEnvironment.peek();
  return {
    environment: environment === "default" ? undefined : environment,
    network: reachOf(home.peek()?.workspace)?.network || undefined,
  };
}
