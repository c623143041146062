import { signal } from "@preact/signals";
import { useState } from "preact/hooks";
import { folderOf, isWithin, join, nameOf } from "../../model/paths";
import { formatBytes } from "../../model/words";
import { frontDocument, openFile } from "../../state/documents";
import { deleteFile, move, opensAsNotebook } from "../../state/files";
import { type FileEntry, fileUrl, isFolder, workspace } from "../../state/folder";
import { home, pathLink } from "../../state/home";
import { makeRoomForDocument } from "../../state/layout";
import { attempt } from "../../state/notices";
import { editable } from "../../state/page";
import { choose, collapse, currentFolder, listings, opened } from "../../state/tree";
import { Icon, IconButton } from "../Icon";
import type { PathQuestion } from "./PathDialog";

const ROWS_AT_ONCE = 500;

type Ask = (question: PathQuestion) => void;

let dragged: string | undefined;
const dropTarget = signal<string | undefined>(undefined);

/** The folder in the tree that an element is part of. */
export const folderAt = (target: EventTarget | null): string | undefined =>
  (target as Element).closest<HTMLElement>("[data-folder]")?.dataset.folder;

function onDrag(event: DragEvent): void {
  const [from, into] = [dragged, folderAt(event.target)];
  const fits = from !== undefined && into !== undefined && into !== folderOf(from) && !isWithin(into, from);
  dropTarget.value = fits && event.type === "dragover" ? into : undefined;
  if (!fits) return;
  event.preventDefault();
  if (event.type === "drop") void attempt("move it", () => move(from, join(into, nameOf(from))));
}

function endDrag(): void {
  dragged = dropTarget.value = undefined;
}

function FileLink({ entry, path }: { entry: FileEntry; path: string }) {
  // Saving to a link's own path would put a file in its place.
  const real = entry.leads_to?.path ?? path;
  const isNotebook = opensAsNotebook(path);
  const isThisNotebook = real === home.value?.path;
  const front = frontDocument.value;
  const onClick = (event: MouseEvent): void => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || (isNotebook && !isThisNotebook)) return;
    event.preventDefault();
    choose(folderOf(path));
    makeRoomForDocument();
    if (isThisNotebook) frontDocument.value = undefined;
    else openFile(real);
  };
  return (
    <a
      href={isNotebook ? pathLink(workspace.value ?? "", real) : fileUrl(path)}
      title={entry.name}
      draggable={false}
      aria-current={(front ? front.path.value === real : isThisNotebook) || undefined}
      onClick={onClick}
    >
      <Icon name={isNotebook ? "notebook" : "file"} />
      <span class="label">{entry.name}</span>
      <small>{formatBytes((entry.leads_to ?? entry).size)}</small>
    </a>
  );
}

function Row({ entry, path, ask }: { entry: FileEntry; path: string; ask: Ask }) {
  const { name } = entry;
  const isOpen = opened.value.has(path);
  const startDrag = (event: DragEvent): void => {
    dragged = path;
    event.dataTransfer?.setData("text/plain", path);
  };
  const rename = (): void =>
    ask({
      title: "Rename or move",
      action: "Move",
      path,
      run: async (to) => (to === path ? undefined : move(path, to)),
    });
  return (
    <li data-folder={isFolder(entry) ? path : undefined} data-drop={dropTarget.value === path || undefined}>
      {/* biome-ignore lint/a11y/noStaticElementInteractions: its button for moving does the same. */}
      <div class="row one-line" draggable={editable.value} onDragStart={startDrag} onDragEnd={endDrag}>
        {isFolder(entry) ? (
          <button
            type="button"
            class={currentFolder.value === path ? "chosen" : undefined}
            title={name}
            aria-expanded={isOpen}
            onClick={() => (isOpen ? collapse(path) : choose(path))}
          >
            <Icon name="chevron" />
            <span class="label">{name}</span>
          </button>
        ) : (
          <FileLink entry={entry} path={path} />
        )}
        {editable.value && (
          <span class="row-tools">
            <IconButton icon="pencil" label={`Rename or move ${name}`} onClick={rename} />
            <IconButton
              icon="trash"
              label={`Delete ${name}`}
              onClick={() => attempt("delete it", () => deleteFile(path, entry.type === "folder"))}
            />
          </span>
        )}
      </div>
      {isOpen && isFolder(entry) && <Members folder={path} ask={ask} />}
    </li>
  );
}

function Members({ folder, ask }: { folder: string; ask: Ask }) {
  const [shown, setShown] = useState(ROWS_AT_ONCE);
  const { entries, problem } = listings.value.get(folder) ?? {};
  return (
    <ul>
      {problem && <li class="problem">{problem}</li>}
      {entries?.length === 0 && <li class="empty">No files here yet.</li>}
      {entries?.slice(0, shown).map((entry) => (
        <Row key={entry.name} entry={entry} path={join(folder, entry.name)} ask={ask} />
      ))}
      {entries && entries.length > shown && (
        <li>
          <button type="button" class="link" onClick={() => setShown(shown + ROWS_AT_ONCE)}>
            Show more of the other {entries.length - shown}
          </button>
        </li>
      )}
    </ul>
  );
}

export const FileTree = ({ ask }: { ask: Ask }) => (
  // biome-ignore lint/a11y/noStaticElementInteractions: each row's button for moving does the same.
  <div
    class="tree"
    data-folder=""
    data-drop={dropTarget.value === "" || undefined}
    onDragOver={onDrag}
    onDrop={onDrag}
  >
    <Members folder="" ask={ask} />
  </div>
);
