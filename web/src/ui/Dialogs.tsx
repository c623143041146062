import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { call } from "../api/http";
import type { Scope } from "../api/protocol";
import { type Command, commands, isAvailable, perform } from "../state/commands";
import { showKeys } from "../state/keys";
import { confirmation, describeError, dialog, dismiss, notices } from "../state/notices";
import { can, sessionLink, viewer } from "../state/page";
import { ensureSession } from "../state/session";
import { IconButton } from "./Icon";

function Modal(props: { label: string; class?: string; dismissed(): void; children: ComponentChildren }) {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const modal = element.current;
    modal?.showModal();
    // Closing, unlike removal, gives the focus back to where it was.
    return () => modal?.close();
  }, []);
  const onBackdrop = ({ target }: MouseEvent): void => void (target === element.current && props.dismissed());
  return (
    <dialog ref={element} aria-label={props.label} onCancel={props.dismissed} onMouseDown={onBackdrop}>
      <div class={props.class ?? "dialog-body"}>{props.children}</div>
    </dialog>
  );
}

const closeDialog = (): void => {
  dialog.value = undefined;
};

function Palette() {
  const [query, setQuery] = useState("");
  const [index, setIndex] = useState(0);
  const words = query.toLowerCase().split(/\s+/);
  const found = Object.values(commands).filter(
    (command) => isAvailable(command) && words.every((word) => command.label.toLowerCase().includes(word)),
  );
  const choose = (command: Command | undefined): void => {
    document.querySelector("dialog")?.close();
    closeDialog();
    if (command) perform(command);
  };
  const onKey = (event: KeyboardEvent): void => {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (by) setIndex((index + by + found.length) % Math.max(1, found.length));
    else if (event.key === "Enter") choose(found[index]);
    else return;
    event.preventDefault();
  };
  const search = (text: string): void => {
    setQuery(text);
    setIndex(0);
  };
  useLayoutEffect(
    () => void document.getElementById(`command-${index}`)?.scrollIntoView({ block: "nearest" }),
    [index],
  );
  return (
    <Modal label="Commands and keys" class="palette" dismissed={closeDialog}>
      <input
        type="text"
        role="combobox"
        aria-label="Find a command"
        aria-expanded="true"
        aria-controls="commands"
        aria-activedescendant={found.length ? `command-${index}` : undefined}
        placeholder="Find a command"
        onInput={(event) => search(event.currentTarget.value)}
        onKeyDown={onKey}
      />
      <div id="commands" role="listbox" aria-label="Commands">
        {found.map((command, position) => (
          <div
            key={command.label}
            id={`command-${position}`}
            role="option"
            tabIndex={-1}
            aria-selected={position === index}
            onClick={() => choose(command)}
            onKeyDown={onKey}
          >
            {command.label}
            {command.keys?.[0] && <kbd>{showKeys(command.keys[0])}</kbd>}
          </div>
        ))}
      </div>
    </Modal>
  );
}

const ROLES: [string, Scope[]][] = [
  ["Watch", ["watch"]],
  ["Watch, answer and approve", ["watch", "answer", "approve"]],
  ["All that, and run code", ["watch", "answer", "approve", "execute"]],
];
const LIFETIMES: [string, number][] = [
  ["1 hour", 3600],
  ["1 day", 86_400],
  ["1 week", 604_800],
];

function Share() {
  const [made, setMade] = useState<{ id: string; link: string }>();
  const [problem, setProblem] = useState("");
  const report = (error: unknown): void => setProblem(describeError(error));
  const create = async (form: FormData): Promise<void> => {
    const session = await ensureSession();
    const scopes = ROLES[Number(form.get("role"))]?.[1].filter(can);
    const options = { user: viewer.value?.user, scopes, session, expires_in_s: Number(form.get("lifetime")) };
    const { id, token } = await call<{ id: string; token: string }>("POST", "v1/tokens", options);
    setMade({ id, link: new URL(`${sessionLink(session)}&token=${token}`, location.href).href });
  };
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    setProblem("");
    create(new FormData(event.target as HTMLFormElement)).catch(report);
  };
  const revoke = (id: string): void =>
    void call("DELETE", `v1/tokens/${id}`).then(() => setMade(undefined), report);
  return (
    <Modal label="Share this session" dismissed={closeDialog}>
      <h2>Share this session</h2>
      <p>Anyone with the link sees this session's code, output and files, and nothing else of yours.</p>
      <form onSubmit={submit}>
        {made ? (
          <label>
            Link
            <input
              ref={(input) => queueMicrotask(() => input?.select())}
              type="text"
              readOnly
              value={made.link}
            />
            <small>Opening it signs a browser in as the guest, so try it in a private window.</small>
          </label>
        ) : (
          <>
            <label>
              They can
              <select name="role">
                {ROLES.map(([label], index) => (
                  <option key={label} value={index}>
                    {label}
                  </option>
                ))}
              </select>
            </label>
            <label>
              For
              <select name="lifetime">
                {LIFETIMES.map(([label, seconds]) => (
                  <option key={label} value={seconds}>
                    {label}
                  </option>
                ))}
              </select>
            </label>
          </>
        )}
        {problem && (
          <p class="problem" role="alert">
            {problem}
          </p>
        )}
        <div class="buttons">
          {made && (
            <button key="revoke" type="button" onClick={() => revoke(made.id)}>
              Revoke
            </button>
          )}
          {made && navigator.clipboard && (
            <button
              key="copy"
              type="button"
              class="primary"
              onClick={() => navigator.clipboard.writeText(made.link).then(closeDialog, report)}
            >
              Copy
            </button>
          )}
          {!made && (
            <button key="make" type="submit" class="primary">
              Make a link
            </button>
          )}
          <button type="button" class="quiet" onClick={closeDialog}>
            Close
          </button>
        </div>
      </form>
    </Modal>
  );
}

export function Dialogs() {
  const asking = confirmation.value;
  return (
    <>
      {dialog.value === "palette" && <Palette />}
      {dialog.value === "share" && <Share />}
      {asking && (
        <Modal label={asking.title} dismissed={() => asking.settle(false)}>
          <h2>{asking.title}</h2>
          <p>{asking.text}</p>
          <div class="buttons">
            <button type="button" class="primary" onClick={() => asking.settle(true)}>
              {asking.action}
            </button>
            <button type="button" onClick={() => asking.settle(false)}>
              Cancel
            </button>
          </div>
        </Modal>
      )}
      <section class="notices" aria-label="Notices" aria-live="polite">
        {notices.value.map((notice) => (
          <div key={notice.text} class={`notice ${notice.tone}`}>
            <p>
              {notice.text}{" "}
              {notice.link && (
                <a href={notice.link.href} target="_blank" rel="noopener">
                  {notice.link.label}
                </a>
              )}
            </p>
            <IconButton icon="close" label="Dismiss" onClick={() => dismiss(notice)} />
          </div>
        ))}
      </section>
    </>
  );
}
