// The line above the cells: what their code can reach, and the environment that it runs in.
import { useEffect } from "preact/hooks";
import { connection, request } from "../api/socket";
import { workspace } from "../state/folder";
import { width } from "../state/layout";
import { attempt, confirm, notify } from "../state/notices";
import { editable, place, sessionName } from "../state/page";
import { forgetSession, hasSession, sessionOptions } from "../state/session";
import {
  environments,
  isProjects,
  loadSurroundings,
  nextEnvironment,
  type Reach,
  reachOf,
  rememberEnvironment,
} from "../state/surroundings";

const inWords = (items: string[]): string => new Intl.ListFormat("en-GB").format(items);

function ReachText({ reach }: { reach: Reach }) {
  if (!reach.confined) return <p class="problem">Code here has no sandbox: it can reach all that you can.</p>;
  const online = hasSession.value ? sessionOptions.value.network : reach.network;
  const others = online ? ["the internet", ...reach.network_allow] : [];
  const readable = reach.also_reads.filter((path) => path !== reach.path);
  return (
    <p class="reach">
      Code here reaches <code>{reach.path}</code>
      {others.length > 0 && `${others.length > 1 ? "," : " and"} ${inWords(others)}`}
      {readable.length > 0 && `, and reads ${inWords(readable)}`}, but none of your other files.
      {!online && " It has no network."}
      {reach.read_only.length > 0 && ` It cannot change ${inWords(reach.read_only)}.`}
    </p>
  );
}

async function changeEnvironment(name: string): Promise<void> {
  if (hasSession.peek()) {
    const lost = sessionOptions.peek().workspace
      ? "variables and installed packages"
      : "variables, installed packages and files";
    const text = `That takes a new session, so this one's ${lost} will be deleted. The cells and their outputs stay.`;
    if (!(await confirm("Change the environment?", text, "Change"))) return;
    await request("close", { session: sessionName.peek() });
    forgetSession();
    notify(`The next cell starts a session in “${name}”.`);
  }
  rememberEnvironment(name);
}

function EnvironmentChoice() {
  const current = hasSession.value ? (sessionOptions.value.environment ?? "default") : nextEnvironment.value;
  const offered = environments.value.some(({ environment }) => environment === current)
    ? environments.value
    : [...environments.value, { environment: current }];
  const onChange = ({ currentTarget: select }: { currentTarget: HTMLSelectElement }): void => {
    const chosen = select.value;
    select.value = current;
    void attempt("change the environment", () => changeEnvironment(chosen));
  };
  // On a session's page, closing it would take it from whoever works there.
  const isFixed = !editable.value || (place.value?.kind === "session" && hasSession.value);
  return (
    <select
      aria-label="Environment"
      title="Environment"
      value={current}
      disabled={isFixed}
      onChange={onChange}
    >
      {offered.map(({ environment, python }) => (
        <option key={environment} value={environment}>
          {isProjects(environment) ? ".venv" : environment}
          {python && ` · Python ${python}`}
        </option>
      ))}
    </select>
  );
}

export function Surroundings() {
  // A failure shows when a session is made, which needs the same answers.
  useEffect(() => void loadSurroundings().catch(() => {}), [connection.value]);
  const reach = reachOf(workspace.value);
  const hasChoice = environments.value.length > 1;
  if (!reach && !hasChoice) return null;
  return (
    <section class={`surroundings ${width.value}`} aria-label="Where code runs">
      {reach && <ReachText reach={reach} />}
      {hasChoice && <EnvironmentChoice />}
    </section>
  );
}
