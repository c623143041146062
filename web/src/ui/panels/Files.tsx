import { connection } from "../../api/socket";
import { formatBytes, formatSpan } from "../../model/words";
import { chooseFiles } from "../../state/actions";
import {
  deleteFile,
  type FileEntry,
  fileUrl,
  folder,
  isFolder,
  listFolder,
  upload,
  uploads,
} from "../../state/files";
import { attempt } from "../../state/notices";
import { editable } from "../../state/page";
import { hasSession, retention, revision, sessionState } from "../../state/session";
import { useLoaded } from "../hooks";
import { Icon, IconButton } from "../Icon";

const MAX_ROWS = 1000;

const enter = (path: readonly string[]): void => {
  folder.value = path;
};

function Row({ entry }: { entry: FileEntry }) {
  const path = [...folder.value, entry.name];
  return (
    <li class="row one-line">
      {isFolder(entry) ? (
        <button type="button" onClick={() => enter(path)}>
          <Icon name="folder" />
          <span class="label">{entry.name}</span>
        </button>
      ) : (
        <a href={fileUrl(path)} download={entry.name} title={`Download ${entry.name}`}>
          <Icon name="file" />
          <span class="label">{entry.name}</span>
          <small>{formatBytes(entry.size)}</small>
        </a>
      )}
      {editable.value && (
        <span class="row-tools">
          <IconButton
            icon="trash"
            label={`Delete ${entry.name}`}
            onClick={() => attempt("delete it", () => deleteFile(path, isFolder(entry)))}
          />
        </span>
      )}
    </li>
  );
}

export function Files() {
  // Listing a paused session would wake it.
  const ready = sessionState.value === "ready";
  const key = JSON.stringify([ready, revision.value, folder.value, connection.value]);
  const { value, problem } = useLoaded(async () => (ready ? listFolder(folder.value) : []), key);
  const entries = value?.filter(({ name }) => !name.startsWith("."));
  const empty =
    sessionState.value === "paused"
      ? "The files are kept while the session is paused."
      : "No files here yet.";
  return (
    <>
      {editable.value && (
        <div class="buttons">
          <button
            type="button"
            onClick={() => attempt("upload", async () => upload(await chooseFiles("", true)))}
          >
            <Icon name="upload" /> Upload
          </button>
          <small>or drop files on the page</small>
        </div>
      )}
      {folder.value.length > 0 && (
        <nav class="crumbs" aria-label="Folder">
          {["Home", ...folder.value].map((name, depth) => (
            <button
              key={depth}
              type="button"
              class="link"
              onClick={() => enter(folder.value.slice(0, depth))}
            >
              {name}
            </button>
          ))}
        </nav>
      )}
      {uploads.value.map((job) => (
        <div key={job} class="upload">
          <span class="label">{job.name}</span>
          <IconButton icon="close" label={`Cancel uploading ${job.name}`} onClick={() => job.abort.abort()} />
          <progress aria-label={`Uploading ${job.name}`} value={job.fraction} />
        </div>
      ))}
      {problem && <p class="problem">{problem}</p>}
      {entries?.length === 0 && <p class="empty">{empty}</p>}
      <ul class="rows">
        {entries?.slice(0, MAX_ROWS).map((entry) => (
          <Row key={entry.name} entry={entry} />
        ))}
      </ul>
      {entries && entries.length > MAX_ROWS && <p class="remark">Only the first {MAX_ROWS} are shown.</p>}
      {hasSession.value && retention.value.withFiles && retention.value.seconds ? (
        <p class="remark">
          These files are deleted once the session has been paused for {formatSpan(retention.value.seconds)}.
          Download those that you want to keep.
        </p>
      ) : null}
    </>
  );
}
