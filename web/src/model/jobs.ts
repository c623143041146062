// The shell commands that have run in a session. They are shown among the cells, but are no part of the document.
import type { By, Gap, JobEvent, JobStatus, SessionEvent } from "../api/protocol";
import { emptyTerminal, type Terminal, write } from "./terminal";
import { formatBytes } from "./words";

const MAX_JOBS = 500;

export interface Job {
  readonly id: string;
  readonly command: string;
  /** If so, `command` is its task. */
  readonly subagent?: boolean;
  readonly by?: By;
  /** The cell that had last been sent when it started. */
  readonly afterCell?: string;
  readonly startedAt: number;
  /** `unknown` if its end may be among events that are no longer kept. */
  readonly status: JobStatus | "running" | "unknown";
  readonly output: Terminal;
  readonly exitCode?: number;
  readonly reason?: string;
  readonly wallMs?: number;
}

const isOpen = ({ status }: Job): boolean => status === "running" || status === "unknown";
const print = (job: Job, text: string): Job => ({ ...job, output: write(job.output, text) });

export const loseJobs = (jobs: readonly Job[]): readonly Job[] =>
  jobs.some(isOpen) ? jobs.map((job) => (isOpen(job) ? { ...job, status: "lost" } : job)) : jobs;

function update(job: Job, event: Exclude<JobEvent, { type: "job_started" }>): Job {
  switch (event.type) {
    case "job_output":
      return { ...print(job, event.text), status: "running" };
    case "job_truncated":
      return print(job, `\n[${formatBytes(event.bytes)} dropped, past the output limit]\n`);
    case "job_done": {
      const { status, exit_code, reason, wall_ms } = event;
      return { ...job, status, exitCode: exit_code ?? undefined, reason, wallMs: wall_ms };
    }
  }
}

export function applyToJobs(
  jobs: readonly Job[],
  event: SessionEvent | Gap,
  lastCell?: string,
): readonly Job[] {
  switch (event.type) {
    case "job_started": {
      const { job: id, command, subagent, by, time: startedAt } = event;
      const oldest = jobs.length >= MAX_JOBS ? jobs.find((job) => job.status !== "running") : undefined;
      const job: Job = {
        id,
        command,
        ...(subagent && { subagent }),
        by,
        afterCell: lastCell,
        startedAt,
        status: "running",
        output: emptyTerminal,
      };
      return [...jobs.filter((kept) => kept !== oldest), job];
    }
    case "job_output":
    case "job_truncated":
    case "job_done": {
      const named = jobs.findLast((job) => job.id === event.job);
      return named ? jobs.map((job) => (job === named ? update(job, event) : job)) : jobs;
    }
    case "gap":
      return jobs.map((job) =>
        isOpen(job) ? { ...print(job, "\n[Some output may be missing]\n"), status: "unknown" } : job,
      );
    case "status":
      return event.state === "lost" || event.state === "closed" ? loseJobs(jobs) : jobs;
    default:
      return jobs;
  }
}
