// Plain words for sizes, times, answers and the ways that a cell can end.
import type { Answer, By, Done, PromptKind, Skipped } from "../api/protocol";

export const plural = (count: number, noun: string): string =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function formatBytes(bytes: number): string {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(Math.max(0, Math.floor(Math.log10(bytes / 0.9995) / 3)), units.length - 1);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${units[power]}`;
}

export function formatDuration(ms: number): string {
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 9950) return `${(ms / 1000).toFixed(1)} s`;
  return formatSeconds(Math.round(ms / 1000));
}

export function formatSeconds(seconds: number): string {
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

export const formatTime = (ms: number): string =>
  new Date(ms).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export function formatSpan(seconds: number): string {
  return seconds < 2 * 86400 ? formatSeconds(Math.round(seconds)) : `${Math.floor(seconds / 86400)} days`;
}

export function formatAge(ms: number): string {
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 1440) return `${plural(Math.floor(minutes / 60), "hour")} ago`;
  return `${plural(Math.floor(minutes / 1440), "day")} ago`;
}

export function describeValue(kind: PromptKind, { outcome, value, value_json }: Answer): string {
  if (outcome === "declined") return "(declined)";
  if (outcome === "timeout") {
    const fallback = value == null ? "" : describeValue(kind, { outcome: "answered", value, value_json });
    return fallback ? `${fallback} (the default: no answer in time)` : "(no answer in time)";
  }
  if (outcome !== "answered") return "(withdrawn)";
  if (kind === "secret") return "••••••••";
  if (kind === "approval") return value ? "Approved" : "Denied";
  if (kind === "confirm") return value ? "Yes" : "No";
  if (kind === "multi" && Array.isArray(value)) return value.join(", ") || "(none)";
  return typeof value === "string" ? value : (value_json ?? JSON.stringify(value) ?? "");
}

/** One user's agent and browser differ only in their tokens, so another token is named too. */
export function describeActor(by: By, viewer: By): string {
  if (by.user !== viewer.user) return by.label ? `${by.user} (${by.label})` : by.user;
  if (by.token_id === viewer.token_id) return `you (${by.user})`;
  // Whoever makes a token chooses its label, so the id stays beside it.
  return `${by.label || by.user} (token ${String(by.token_id).slice(0, 8)})`;
}

export interface Explanation {
  tone: "info" | "warning" | "danger";
  title: string;
  details: string[];
}

const ENDINGS: Record<Done["status"], string> = {
  ok: "",
  error: "This cell could not run.",
  interrupted: "This cell ignored the interrupt, so it was stopped by force.",
  timeout: "This cell ran out of time.",
  crashed: "Python crashed while running this cell.",
  lost: "The session was lost before this cell finished.",
  cancelled: "This cell did not run.",
  denied: "This cell was not approved, so it did not run.",
};

/** Says what a traceback cannot: why the cell ended, and what became of the variables. */
export function explainEnding(done: Done, hasTraceback: boolean): Explanation | undefined {
  const cause = done.error && done.status !== "denied" ? [done.error.message] : [];
  const title = ENDINGS[done.status];
  if (done.variables === "rolled_back") {
    const undone = done.undone?.length ?? 0;
    const variables = undone
      ? `Your variables went back to before this cell and the ${plural(undone, "run")} before it, marked “undone”. Run those again to catch up.`
      : "Your variables are safe: they are back as they were just before this cell ran.";
    const limits = "Files that it wrote stay as they are, and background threads have stopped.";
    return { tone: "warning", title, details: [...cause, variables, limits] };
  }
  if (done.status === "cancelled" || done.status === "ok") return undefined;
  if (done.variables === "lost") {
    const advice = "The variables could not be kept. Run the earlier cells again to rebuild them.";
    return { tone: "danger", title, details: [...cause, advice] };
  }
  if (done.status === "interrupted" || (done.status === "error" && (hasTraceback || !done.error)))
    return undefined;
  const hint = done.status === "error" && done.error?.hint ? [done.error.hint] : [];
  return { tone: done.status === "denied" ? "info" : "warning", title, details: [...cause, ...hint] };
}

export function describeSkipped(skipped: readonly Skipped[] = []): string {
  if (!skipped.length) return "";
  const list = skipped.map(({ name, reason }) => `${name} (${reason})`).join("; ");
  // A list that was too long ends with an entry that counts the rest.
  const named = skipped.filter(({ name }) => name !== "...").length;
  return `${named < skipped.length ? "More than " : ""}${plural(named, "variable")} could not be saved: ${list}.`;
}
