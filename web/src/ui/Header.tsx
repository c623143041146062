import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { connection } from "../api/socket";
import { type CommandName, commands, isAvailable, perform } from "../state/commands";
import { frontDocument } from "../state/documents";
import { home } from "../state/home";
import { showKeys } from "../state/keys";
import { attempt } from "../state/notices";
import { editable, notebookName, place, viewer } from "../state/page";
import { rename, saveProblem, saveState } from "../state/saver";
import { activeIndex, editing, select } from "../state/selection";
import { busy, openPrompts, sessionState } from "../state/session";
import { Icon, type IconName } from "./Icon";

export function tooltip(name: CommandName): string {
  const { label, keys } = commands[name];
  return keys?.[0] ? `${label} (${showKeys(keys[0])})` : label;
}

/** Edits a name in place: Enter or leaving keeps it, Escape does not. */
export function NameField(props: {
  name: string;
  label: string;
  done(name: string | undefined): void;
  focused?: boolean;
}) {
  const [typed, setTyped] = useState<string>();
  const cancelled = useRef(false);
  const finish = ({ currentTarget }: { currentTarget: HTMLInputElement }): void => {
    const name = currentTarget.value.trim();
    props.done(!cancelled.current && name && name !== props.name ? name : undefined);
    cancelled.current = false;
    setTyped(undefined);
  };
  const onKey = (event: KeyboardEvent): void => {
    cancelled.current = event.key === "Escape";
    if (event.key === "Enter" || event.key === "Escape") (event.target as HTMLElement).blur();
  };
  const focusOnce = useRef(
    (input: HTMLInputElement | null) => void (props.focused && queueMicrotask(() => input?.select())),
  );
  return (
    <input
      ref={focusOnce.current}
      class="name"
      aria-label={props.label}
      maxLength={200}
      spellcheck={false}
      value={typed ?? props.name}
      onInput={(event) => setTyped(event.currentTarget.value)}
      onKeyDown={onKey}
      onBlur={finish}
    />
  );
}

function Title() {
  const named = (name: string | undefined): void =>
    void (name && attempt("rename the notebook", () => rename(name)));
  if (place.value?.kind === "notebook" && editable.value) {
    const texts = {
      new: "",
      saved: "Saved",
      saving: "Saving…",
      waiting: "Kept in this browser",
      failed: "Not saved",
    };
    return (
      <div class="title">
        <h1 class="unseen">{notebookName.value}</h1>
        <NameField name={notebookName.value} label="Notebook name" done={named} />
        <span class={`save-state ${saveState.value}`} title={home.value?.path}>
          {texts[saveState.value]}
        </span>
      </div>
    );
  }
  return (
    <div class="title">
      <h1>{notebookName.value}</h1>
      <span class="tag">{editable.value ? "Live session" : "Read-only"}</span>
    </div>
  );
}

function Tool({ name, icon, text }: { name: CommandName; icon: IconName; text?: string }) {
  if (!isAvailable(commands[name])) return null;
  return (
    <button
      type="button"
      class={`quiet tool-${name}`}
      title={tooltip(name)}
      aria-label={text ?? commands[name].label}
      onClick={() => perform(commands[name])}
    >
      <Icon name={icon} />
      {text && <span class="wide-only">{text}</span>}
    </button>
  );
}

function Menu({
  label,
  groups,
  children,
}: {
  label: string;
  groups: CommandName[][];
  children: ComponentChildren;
}) {
  const details = useRef<HTMLDetailsElement>(null);
  const close = (): void => details.current?.removeAttribute("open");
  const onKey = (event: KeyboardEvent): void => {
    const stops = [...(details.current?.querySelectorAll<HTMLElement>("summary, button") ?? [])];
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") {
      close();
      stops[0]?.focus();
    } else if (by) {
      event.preventDefault();
      stops.at((stops.indexOf(event.target as HTMLElement) + by) % stops.length)?.focus();
    }
  };
  const choose = (name: CommandName): void => {
    close();
    select(activeIndex.value, { extend: true });
    perform(commands[name]);
  };
  const available = groups
    .map((group) => group.filter((name) => isAvailable(commands[name])))
    .filter((group) => group.length);
  return (
    <details
      ref={details}
      class="menu"
      onKeyDown={onKey}
      onFocusOut={({ relatedTarget }) => details.current?.contains(relatedTarget as Node) || close()}
    >
      <summary aria-label={label} title={label}>
        {children}
      </summary>
      <div class="menu-items" tabIndex={-1}>
        {available.map((group) => (
          <div key={group[0]}>
            {group.map((name) => (
              <button key={name} type="button" onClick={() => choose(name)}>
                {commands[name].label}
                {commands[name].keys?.[0] && <kbd>{showKeys(commands[name].keys[0])}</kbd>}
              </button>
            ))}
          </div>
        ))}
        <p class="remark">Signed in as {viewer.value?.signed_on_as ?? viewer.value?.user}</p>
      </div>
    </details>
  );
}

function describeState(): [string, string] {
  if (connection.value === "offline") return ["offline", "Reconnecting…"];
  if (connection.value === "connecting") return ["off", "Connecting…"];
  if (place.value?.kind === "inbox") return ["ready", "Connected"];
  if (openPrompts.value.size) return ["waiting", "Waiting"];
  const state = sessionState.value;
  if (state === "lost") return ["offline", "Lost"];
  if (busy.value) return ["running", "Running"];
  if (state === "ready") return ["ready", "Ready"];
  const texts = {
    starting: "Starting…",
    paused: "Paused",
    closed: "Closed",
    none: "Connected",
    unknown: "Connected",
  };
  return ["off", texts[state]];
}

export function StateLight() {
  const [tone, text] = describeState();
  return (
    <span class={`light ${tone}`} role="status">
      {text}
    </span>
  );
}

export const Logo = () => (
  <a class="logo" href="./" aria-label="kernelgate: new notebook" title="New notebook">
    <Icon name="gate" />
  </a>
);

const MENU: CommandName[][] = [
  ["create", "import", "duplicate", "keep", "export", "exportScript", "share"],
  ["find", "undoRun", "restartAndRun", "runAbove", "runBelow", "clearAll"],
  ["pause", "resume", "fork", "close"],
  ["palette", "theme", "tokens", "signOut"],
];

export function Header() {
  return (
    <header class="top">
      <Logo />
      <Title />
      <div class="tools">
        <Tool name="runAndAdvance" icon="play" text="Run" />
        <Tool name="runAll" icon="playAll" text="Run all" />
        <Tool name="interrupt" icon="stop" text="Interrupt" />
        <Tool name="restart" icon="restart" text="Restart" />
      </div>
      {editable.value && !frontDocument.value && (
        <span class="mode wide-only">{editing.value ? "Edit mode" : "Command mode"}</span>
      )}
      <StateLight />
      <Tool name="share" icon="share" />
      <Menu label="More" groups={MENU}>
        <Icon name="more" />
      </Menu>
      {saveState.value === "failed" && (
        <p class="banner danger save-problem" role="alert">
          The notebook is not being saved. {saveProblem.value}
        </p>
      )}
    </header>
  );
}
