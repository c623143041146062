import { useLayoutEffect, useState } from "preact/hooks";
import { type Command, commands, isAvailable, perform } from "../state/commands";
import { showKeys } from "../state/keys";
import { confirmation, dialog, dismiss, notices } from "../state/notices";
import { IconButton } from "./Icon";
import { closeDialog, Modal } from "./Modal";
import { Share } from "./Share";
import { Tokens } from "./Tokens";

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

export function Dialogs() {
  const asking = confirmation.value;
  return (
    <>
      {dialog.value === "palette" && <Palette />}
      {dialog.value === "share" && <Share />}
      {dialog.value === "tokens" && <Tokens />}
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
