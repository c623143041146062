// HTTP calls. Every address is relative to the page, which is what lets it live under a path prefix.
import { type Failure, isObject, Refusal, refusedWith, unreachable } from "./protocol";
import { isSignedOn, proofHeaders, signedOut, signOnProblem } from "./signIn";

const TIMEOUT_MS = 120_000;

const signOnEnded = (): Refusal =>
  new Refusal({ code: "unauthorized", reason: "sign_on", message: "Your sign-on has ended." });

export function refusalFrom(status: number, body: string): Refusal {
  try {
    const parsed: unknown = JSON.parse(body);
    if (isObject(parsed) && isObject(parsed.error)) return new Refusal(parsed.error as unknown as Failure);
  } catch {
    // Not the gateway's own answer, so a proxy's: the status is all there is to go by.
  }
  if (status === 401 && isSignedOn()) return signOnEnded();
  if (status === 413) return new Refusal({ code: "too_large", message: "A proxy refused it as too large." });
  return new Refusal({ code: "unavailable", message: `The server answered with status ${status}.` });
}

/** Without this tab's proof, as for signing in. */
export async function sendUnsigned(path: string, options: RequestInit = {}): Promise<Response> {
  let response: Response;
  try {
    // Once a sign-on has ended, some proxies send every request to their own page, on another site.
    const redirect = isSignedOn() ? "manual" : "follow";
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    response = await fetch(path, { cache: "no-store", redirect, signal, ...options });
  } catch {
    throw unreachable();
  }
  const isRedirected = response.type === "opaqueredirect";
  if (response.status < 400 && !isRedirected) return response;
  const refusal = isRedirected ? signOnEnded() : refusalFrom(response.status, await response.text());
  if (refusal.reason === "sign_on") signOnProblem.value = refusal.message;
  throw refusal;
}

export async function send(path: string, options: RequestInit = {}): Promise<Response> {
  if (signedOut.peek()) throw new Refusal({ code: "unauthorized", message: "This tab is signed out." });
  try {
    return await sendUnsigned(path, { ...options, headers: { ...options.headers, ...proofHeaders() } });
  } catch (error) {
    if (refusedWith(error, "unauthorized")) signedOut.value = true;
    throw error;
  }
}

export async function call<Result>(method: string, path: string, body?: unknown): Promise<Result> {
  const content =
    body === undefined ? {} : { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await send(path, { method, ...content });
  return (response.status === 204 ? {} : await response.json()) as Result;
}

/** Every item of a paged listing. */
export async function listAll<Item>(path: string, key: string): Promise<Item[]> {
  const items: Item[] = [];
  let query = "";
  for (;;) {
    const page = await call<Record<string, unknown>>("GET", path + query);
    items.push(...(page[key] as Item[]));
    if (!page.next) return items;
    query = `?after=${encodeURIComponent(String(page.next))}`;
  }
}

export const sessionPath = (session: string): string => `v1/sessions/${encodeURIComponent(session)}`;
