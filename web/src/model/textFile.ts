// A text file's bytes as an editor's text, and back without changing what was not edited.
export interface TextFormat {
  /** Every line ends in CR LF. In a file that mixes endings, each CR stays in the text. */
  crlf: boolean;
  bom: boolean;
}

const BOM = "\uFEFF";

/** Undefined unless it is text in UTF-8. */
export function decodeText(bytes: Uint8Array): { text: string; format: TextFormat } | undefined {
  let whole: string;
  try {
    whole = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return undefined;
  }
  if (whole.includes("\0")) return undefined;
  const format = { crlf: whole.includes("\r\n") && !/(?<!\r)\n/.test(whole), bom: whole.startsWith(BOM) };
  const text = format.bom ? whole.slice(1) : whole;
  return { text: format.crlf ? text.replaceAll("\r\n", "\n") : text, format };
}

export const encodeText = (text: string, { crlf, bom }: TextFormat): Uint8Array<ArrayBuffer> =>
  new TextEncoder().encode((bom ? BOM : "") + (crlf ? text.replaceAll("\n", "\r\n") : text));
