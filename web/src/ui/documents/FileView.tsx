// One open file: an image, a table or its text. Each follows the file as it changes.
import { useEffect, useState } from "preact/hooks";
import { nameOf } from "../../model/paths";
import { formatBytes } from "../../model/words";
import { commands, perform } from "../../state/commands";
import type { OpenDocument } from "../../state/documents";
import { describeFile, type FileEntry, fileUrl } from "../../state/folder";
import { editable } from "../../state/page";
import { watchFiles } from "../../state/tree";
import { CsvPreview } from "./CsvPreview";
import { TextEditor } from "./TextEditor";

/** Null once it is known to be missing. */
function useEntry(open: OpenDocument, inFront: boolean): FileEntry | null | undefined {
  const [entry, setEntry] = useState<FileEntry | null>();
  useEffect(() => {
    const look = (isWanted: () => boolean): Promise<void> =>
      describeFile(open.path.peek()).then(
        (found) => void (isWanted() && setEntry(found ?? null)),
        // What is on show stays. Reading or saving the file says what is wrong.
        () => {},
      );
    return inFront ? watchFiles(look, () => open.path.value) : undefined;
  }, [open, inFront]);
  return entry;
}

function ImagePreview({ path, stamp }: { path: string; stamp: string }) {
  const [size, setSize] = useState("");
  const url = fileUrl(path);
  return (
    <>
      <div class="picture">
        <img
          src={`${url}${url.includes("?") ? "&" : "?"}${new URLSearchParams({ stamp })}`}
          alt={nameOf(path)}
          onLoad={({ currentTarget: image }) => setSize(`${image.naturalWidth} × ${image.naturalHeight}`)}
          onError={() => setSize("This file cannot be shown as an image.")}
        />
      </div>
      <p class="remark">{size}</p>
    </>
  );
}

export function FileView({ open, inFront }: { open: OpenDocument; inFront: boolean }) {
  const path = open.path.value;
  const entry = useEntry(open, inFront);
  const stamp = entry ? `${entry.size}-${entry.modified_at}` : String(entry);
  const [prefersText, setPrefersText] = useState(false);
  const unsaved = open.unsaved.value !== undefined;
  const Preview = /\.(png|jpe?g|gif|webp|svg)$/i.test(path)
    ? ImagePreview
    : /\.[ct]sv$/i.test(path)
      ? CsvPreview
      : undefined;
  const showsText = !Preview || prefersText || unsaved;

  return (
    <>
      <div class="document-bar">
        <span class="label">{path}</span>
        {entry && <small>{formatBytes(entry.size)}</small>}
        <span class="document-tools">
          {/\.(svg|[ct]sv)$/i.test(path) && !unsaved && (
            <button type="button" class="quiet" onClick={() => setPrefersText(!prefersText)}>
              {prefersText ? "Preview" : "Show as text"}
            </button>
          )}
          <a href={fileUrl(path)} download={nameOf(path)}>
            Download
          </a>
          {unsaved && editable.value && (
            <button type="button" class="primary" onClick={() => perform(commands.save)}>
              Save
            </button>
          )}
        </span>
      </div>
      {showsText ? (
        <TextEditor open={open} stamp={stamp} inFront={inFront} />
      ) : entry === null ? (
        <p class="empty">This file has been deleted or moved.</p>
      ) : (
        <Preview path={path} stamp={stamp} />
      )}
    </>
  );
}
