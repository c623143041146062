import { send, sessionPath } from "./http";
import { parseFrame, type SessionEvent } from "./protocol";

/** Reads what is kept of a session's log, up to an event or until `each` returns true. The socket does not move. */
export async function readLog(
  session: string,
  last: number,
  each: (event: SessionEvent) => unknown,
  after = 0,
): Promise<void> {
  if (last <= after) return;
  const { body } = await send(`${sessionPath(session)}/events?after=${after}`);
  const reader = (body as ReadableStream).pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = read.value.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) {
      const frame = line.startsWith("data:") ? parseFrame(line.slice(5)) : undefined;
      if (frame && "seq" in frame && each(frame) === true) return reader.cancel();
      if (frame && ("seq" in frame ? frame.seq : frame.type === "gap" ? frame.to : 0) >= last)
        return reader.cancel();
    }
  }
}
