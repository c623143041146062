// A shell command or a sub-agent that a client ran in the session, with its output.
import { useMemo } from "preact/hooks";
import { request } from "../api/socket";
import type { Job } from "../model/jobs";
import type { Output } from "../model/notebook";
import { terminalIsEmpty } from "../model/terminal";
import { describeActor, formatDuration } from "../model/words";
import { attempt } from "../state/notices";
import { editable, sessionName, viewer } from "../state/page";
import { Icon } from "./Icon";
import { Outputs } from "./outputs/Outputs";

const LABELS = {
  running: "Running",
  timeout: "Timed out",
  killed: "Killed",
  lost: "Lost",
  unknown: "Unknown",
};

function Status({ job }: { job: Job }) {
  const { status } = job;
  const kill = () =>
    attempt("kill the command", () => request("kill", { session: sessionName.peek(), job: job.id }));
  return (
    <div class="cell-status">
      {job.by && viewer.value && <span>run by {describeActor(job.by, viewer.value)}</span>}
      <span class="state">
        {status === "ok" ? (
          <Icon name="check" />
        ) : status === "error" && job.subagent ? (
          "Failed"
        ) : status === "error" ? (
          `Exit code ${job.exitCode}`
        ) : (
          LABELS[status]
        )}
      </span>
      {job.wallMs !== undefined && <span>{formatDuration(job.wallMs)}</span>}
      {(status === "running" || status === "unknown") && editable.value && (
        <button type="button" class="link" onClick={kill}>
          Kill
        </button>
      )}
    </div>
  );
}

function Body({ job }: { job: Job }) {
  const outputs = useMemo<Output[]>(
    () => [{ output_type: "stream", name: "stdout", terminal: job.output }],
    [job.output],
  );
  return (
    <article class="job" data-state={job.status} aria-label={job.subagent ? "Sub-agent" : "Shell command"}>
      <div class="gutter">
        <span class="count">{job.subagent ? "task" : "$"}</span>
      </div>
      <div class="input">
        <pre class="unmounted">{job.command}</pre>
        <Status job={job} />
      </div>
      <div class="cell-outputs">
        {!terminalIsEmpty(job.output) && <Outputs outputs={outputs} />}
        {job.reason && <p class="remark">{job.reason}</p>}
      </div>
    </article>
  );
}

/** Drawn again only when this job has changed. */
export const JobView = ({ job }: { job: Job }) => useMemo(() => <Body job={job} />, [job]);
