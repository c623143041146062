import { useEffect, useState } from "preact/hooks";
import { join } from "../../model/paths";
import { formatSpan } from "../../model/words";
import { chooseFiles } from "../../state/actions";
import { commands, isAvailable, perform } from "../../state/commands";
import { openTerminal } from "../../state/documents";
import { makeFile, makeFolder, opensAsNotebook, upload, uploads } from "../../state/files";
import { isAtHand } from "../../state/folder";
import { attempt } from "../../state/notices";
import { editable } from "../../state/page";
import { hasSession, retention, sessionState } from "../../state/session";
import { currentFolder, listings, watchTree } from "../../state/tree";
import { Icon, IconButton } from "../Icon";
import { FileTree } from "./FileTree";
import { PathDialog, type PathQuestion } from "./PathDialog";

const NEW_NOTEBOOK = "Untitled.ipynb";

function Tools({ ask }: { ask(question: PathQuestion): void }) {
  const folder = currentFolder.value;
  const askNew = (title: string, name: string, run: PathQuestion["run"]) => () =>
    ask({ title, action: "Create", path: join(folder, name), run });
  return (
    <div class="buttons file-tools">
      <button
        type="button"
        title={`Upload to ${folder || "the top folder"}, or drop files on the page`}
        onClick={() => attempt("upload", async () => upload(await chooseFiles("", true)))}
      >
        <Icon name="upload" /> Upload
      </button>
      {opensAsNotebook(NEW_NOTEBOOK) && (
        <IconButton
          icon="notebook"
          label="New notebook here"
          onClick={askNew("New notebook", NEW_NOTEBOOK, makeFile)}
        />
      )}
      <IconButton icon="newFile" label="New file" onClick={askNew("New file", "untitled.py", makeFile)} />
      <IconButton icon="newFolder" label="New folder" onClick={askNew("New folder", "folder", makeFolder)} />
      <IconButton icon="terminal" label="Open a terminal" onClick={openTerminal} />
    </div>
  );
}

/** A session's own files can be listed only by waking it, which just looking must not do. */
function Asleep() {
  const state = sessionState.value;
  if (state === "starting" || state === "unknown") return null;
  if (!hasSession.value) return <p class="empty">No files here yet.</p>;
  return (
    <p class="remark">
      The session is {state}.{" "}
      {listings.value.get("")?.entries ? "These are its files as last seen." : "Its files show once it runs."}{" "}
      {isAvailable(commands.resume) && (
        <button type="button" class="link" onClick={() => perform(commands.resume)}>
          Wake it
        </button>
      )}
    </p>
  );
}

export function Files() {
  const [question, ask] = useState<PathQuestion>();
  useEffect(watchTree, []);
  return (
    <>
      {editable.value && <Tools ask={ask} />}
      {uploads.value.map((job) => (
        <div key={job} class="upload">
          <span class="label">{job.name}</span>
          <IconButton icon="close" label={`Cancel uploading ${job.name}`} onClick={() => job.abort.abort()} />
          <progress aria-label={`Uploading ${job.name}`} value={job.fraction} />
        </div>
      ))}
      {!isAtHand.value && <Asleep />}
      <FileTree ask={ask} />
      {hasSession.value && retention.value.withFiles && retention.value.seconds ? (
        <p class="remark">
          These files are deleted once the session has been paused for {formatSpan(retention.value.seconds)}.
          Download those that you want to keep.
        </p>
      ) : null}
      {question && <PathDialog question={question} done={() => ask(undefined)} />}
    </>
  );
}
