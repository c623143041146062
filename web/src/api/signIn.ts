// The page's half of a sign-in. The cookie works only with a proof, which no other port or site can read.
// A tab keeps the proof that it loaded with, so it can never act for someone who signs in later.
import { signal } from "@preact/signals";

const STORAGE_KEY = `kernelgate/proof${location.pathname}`;

let proof: string | undefined;
let fileProof: string | undefined;

/** Turns true, for good, when this tab's sign-in ends. The tab sends nothing more. */
export const signedOut = signal(false);

export const proofHeaders = (): Record<string, string> => (proof ? { "Sign-In-Proof": proof } : {});
/** For the socket, which can have no headers. */
export const socketQuery = (): string => (proof ? `?proof=${proof}` : "");
/** For images and links. An address is easily passed on, so its proof can only read files. */
export const fileQuery = (): string => (fileProof ? `?file_proof=${fileProof}` : "");

export function storedProof(): string | undefined {
  try {
    return localStorage.getItem(STORAGE_KEY) ?? undefined;
  } catch {
    return undefined;
  }
}

function storeProof(next: string | undefined): void {
  try {
    if (next) localStorage.setItem(STORAGE_KEY, next);
    else localStorage.removeItem(STORAGE_KEY);
  } catch {
    // Storage is forbidden or full, so the sign-in lasts only as long as this page.
  }
}

export function adoptProofs(full: string | undefined, forFiles: string | undefined): void {
  proof = full;
  fileProof = forFiles;
  storeProof(full);
}

/** Signs out this tab and, at once, the browser's others. */
export function forgetProof(): void {
  storeProof(undefined);
  signedOut.value = true;
}

/** Calls back when another tab signs out, or signs in anew. */
export function onProofReplaced(listener: (next: string | undefined) => void): void {
  addEventListener("storage", ({ key }) => {
    if (key === STORAGE_KEY && storedProof() !== proof) listener(storedProof());
  });
}
