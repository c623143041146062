/** What a notification's link names: the prompt that a session's event `seq` opened. */
export interface PromptLink {
  user: string;
  session: string;
  /** Only its start. */
  incarnation: string;
  seq: number;
}

export function readPromptLink(query: URLSearchParams): PromptLink | undefined {
  const parts = /^([^/]+)\/([\w-]+)\/([0-9a-f]+)\/([1-9]\d{0,14})$/.exec(query.get("inbox") ?? "");
  if (!parts) return undefined;
  const [, user = "", session = "", incarnation = "", seq] = parts;
  return { user, session, incarnation, seq: Number(seq) };
}
