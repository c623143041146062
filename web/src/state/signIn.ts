// Signing in and out, and noticing that a sign-in has ended.
import { signal } from "@preact/signals";
import { call, sendUnsigned } from "../api/http";
import { type Identity, refusedWith } from "../api/protocol";
import {
  adoptProofs,
  adoptSignOn,
  forgetProof,
  onProofReplaced,
  signedOut,
  signOnProblem,
  storedProof,
} from "../api/signIn";
import { listen } from "../api/socket";
import type { Notebook } from "../model/notebook";

/** What was unfinished when the sign-in ended, for the sign-in page to tell. */
export interface Unfinished {
  /** Unsaved text is in this browser's drafts. */
  drafted?: boolean;
  /** It has changes that no draft could hold. */
  atRisk?: Notebook;
  uploads?: string[];
  /** Text files with changes that were not saved. */
  files?: { name: string; text: string }[];
}

export const unfinished = signal<Unfinished>({});

const reporters: (() => Unfinished)[] = [];

/** `report` is called once, when the sign-in ends and before the notebook is cleared away. */
export const beforeSignedOut = (report: () => Unfinished): void => void reporters.push(report);

/** The gateway puts the proof there when it accepts a link's token. */
function takeProofFromAddress(): string | undefined {
  const proof = /^#proof=([0-9a-f]+)$/.exec(location.hash)?.[1];
  if (proof) history.replaceState(null, "", location.pathname + location.search);
  return proof;
}

const offeredProof = takeProofFromAddress();

async function describe(proof: string | undefined): Promise<Identity & { file_proof?: string }> {
  return (await sendUnsigned("sign-in", { headers: proof ? { "Sign-In-Proof": proof } : {} })).json();
}

/** A colleague's share link, once opened, must not make a signed-on person a guest on their own pages. */
async function personBehind({ session, has_sign_on }: Identity): Promise<Identity | undefined> {
  if (!has_sign_on || !session || session === new URLSearchParams(location.search).get("session")) return;
  return describe(undefined).catch((error) => {
    if (refusedWith(error, "unauthorized")) return undefined;
    throw error;
  });
}

async function identifyBy(proof: string | undefined): Promise<Identity> {
  const holder = await describe(proof);
  const person = proof === offeredProof ? undefined : await personBehind(holder);
  if (!person) adoptProofs(proof, holder.file_proof);
  const identity = person ?? holder;
  if (identity.signed_on_as) adoptSignOn(identity.user);
  return identity;
}

/**
 * Who the browser is signed in as. Anyone can make a link with a false proof, so that replaces nothing.
 * With no proof that works, a sign-on proxy may still name the person.
 */
export async function identify(): Promise<Identity> {
  for (const proof of [offeredProof, storedProof()]) {
    try {
      if (proof) return await identifyBy(proof);
    } catch (error) {
      if (!refusedWith(error, "unauthorized")) throw error;
    }
  }
  return identifyBy(undefined);
}

/** A proxy may take the cookie of a sign-in for a guest's, and so not ask who is there. */
export async function signOnAgain(): Promise<void> {
  await sendUnsigned("sign-in", { method: "DELETE" }).catch(() => {});
  location.reload();
}

/** People paste a whole link as often as the token in it. The link also says what to open. */
export async function signIn(pasted: string): Promise<void> {
  const query = new URLSearchParams(/\?([^#\s]*)/.exec(pasted)?.[1]);
  const token = query.get("token") ?? pasted;
  query.delete("token");
  const search = String(query) ? `?${query}` : "";
  const response = await sendUnsigned("sign-in", {
    method: "POST",
    body: JSON.stringify({ token }),
    headers: { "Content-Type": "application/json" },
  });
  history.replaceState(null, "", `${search}#proof=${response.headers.get("Sign-In-Proof")}`);
  location.reload();
}

export async function endSignIn(signOutUrl: string | undefined): Promise<void> {
  await sendUnsigned("sign-in", { method: "DELETE" });
  forgetProof();
  if (signOutUrl) location.assign(signOutUrl);
}

/** A browser is not told why a connection was cut, so the page asks. A refusal sets `signedOut`. */
export async function checkSignIn(): Promise<void> {
  await call("GET", "sign-in").catch(() => {});
}

/** Calls `ended` once the sign-in is over, whether in this tab, in another or on the server. */
export function watchSignIn(user: Identity, ended: () => void): void {
  listen({ dropped: checkSignIn });
  onProofReplaced(async (next) => {
    signedOut.value = true;
    const successor = next ? await describe(next).catch(() => undefined) : undefined;
    if (successor?.token_id === user.token_id && !unfinished.peek().atRisk) location.reload();
  });
  signedOut.subscribe((isOver) => {
    if (!isOver) return;
    if (user.has_sign_on) signOnProblem.value = signOnProblem.peek() ?? "This tab is signed out.";
    unfinished.value = Object.assign({}, ...reporters.map((report) => report()));
    ended();
  });
}
