import type { ComponentType } from "preact";
import { inbox } from "../../state/inbox";
import { type Panel, panel } from "../../state/layout";
import { viewer } from "../../state/page";
import { Icon, type IconName } from "../Icon";
import { Files } from "./Files";
import { Inbox } from "./Inbox";
import { Notebooks } from "./Notebooks";
import { Outline } from "./Outline";
import { Sessions } from "./Sessions";
import { Variables } from "./Variables";

const PANELS: { name: Panel; title: string; icon: IconName; View: ComponentType }[] = [
  { name: "notebooks", title: "Notebooks", icon: "notebook", View: Notebooks },
  { name: "sessions", title: "Sessions", icon: "sessions", View: Sessions },
  { name: "inbox", title: "Inbox", icon: "inbox", View: Inbox },
  { name: "files", title: "Files", icon: "folder", View: Files },
  { name: "variables", title: "Variables", icon: "variables", View: Variables },
  { name: "outline", title: "Outline", icon: "outline", View: Outline },
];

export function Sidebar() {
  const offered = PANELS.filter(({ name }) => name !== "notebooks" || !viewer.value?.session);
  const open = offered.find(({ name }) => name === panel.value);
  const toggle = (name: Panel): void => {
    panel.value = panel.value === name ? "" : name;
  };
  return (
    <div class="side">
      <nav class="rail" aria-label="Panels">
        {offered.map(({ name, title, icon }) => (
          <button
            key={name}
            type="button"
            class="quiet"
            title={title}
            aria-label={
              name === "inbox" && inbox.value.length ? `Inbox, ${inbox.value.length} waiting` : title
            }
            aria-pressed={name === open?.name}
            onClick={() => toggle(name)}
          >
            <Icon name={icon} />
            {name === "inbox" && inbox.value.length > 0 && <span class="badge">{inbox.value.length}</span>}
          </button>
        ))}
      </nav>
      {open && (
        <aside class="panel" aria-label={open.title} tabIndex={-1}>
          <h2>{open.title}</h2>
          <open.View />
        </aside>
      )}
    </div>
  );
}
