// The page's half of a sign-in. The cookie works only with a proof, which no other port or site can read.
// A tab keeps the proof that it loaded with, so it can never act for someone who signs in later.
import { signal } from "@preact/signals";

const STORAGE_KEY = `kernelgate/proof${location.pathname}`;
const SIGN_OUT_KEY = `kernelgate/signed-out${location.pathname}`;

let proof: string | undefined;
let fileProof: string | undefined;
/** Behind a sign-on there is no proof. The tab names its user instead, to the same end. */
let signedOnUser: string | undefined;

/** Turns true, for good, when this tab's sign-in ends. The tab sends nothing more. */
export const signedOut = signal(false);

/** Why this tab does not go by a proxy's sign-on, on a gateway that has one. */
export const signOnProblem = signal<string | undefined>(undefined);

export const isSignedOn = (): boolean => signedOnUser !== undefined;
const signOnQuery = (): string => (signedOnUser ? `?signed_on_as=${encodeURIComponent(signedOnUser)}` : "");

export const proofHeaders = (): Record<string, string> =>
  proof ? { "Sign-In-Proof": proof } : signedOnUser ? { "Signed-On-As": signedOnUser } : {};
/** For the socket, which can have no headers. */
export const socketQuery = (): string => (proof ? `?proof=${proof}` : signOnQuery());
/** For images and links. An address is easily passed on, so its proof can only read files. */
export const fileQuery = (): string => (fileProof ? `?file_proof=${fileProof}` : signOnQuery());

export function storedProof(): string | undefined {
  try {
    return localStorage.getItem(STORAGE_KEY) ?? undefined;
  } catch {
    return undefined;
  }
}

function store(key: string, next: string | undefined): void {
  try {
    if (next) localStorage.setItem(key, next);
    else localStorage.removeItem(key);
  } catch {
    // Storage is forbidden or full, so the sign-in lasts only as long as this page.
  }
}

export function adoptProofs(full: string | undefined, forFiles: string | undefined): void {
  proof = full;
  fileProof = forFiles;
  store(STORAGE_KEY, full);
}

export function adoptSignOn(user: string): void {
  signedOnUser = user;
}

/** Signs out this tab and, at once, the browser's others. */
export function forgetProof(): void {
  store(STORAGE_KEY, undefined);
  // Signed-on tabs have no proof whose going would tell them, and the proxy does not close their sockets.
  if (isSignedOn()) store(SIGN_OUT_KEY, String(Date.now()));
  signedOut.value = true;
}

/** Calls back when another tab signs out, or signs in anew. */
export function onProofReplaced(listener: (next: string | undefined) => void): void {
  addEventListener("storage", ({ key }) => {
    if (key === STORAGE_KEY && !isSignedOn() && storedProof() !== proof) listener(storedProof());
    if (key === SIGN_OUT_KEY && isSignedOn()) listener(undefined);
  });
}
