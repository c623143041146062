import { useState } from "preact/hooks";
import { importNotebook } from "../state/actions";
import { commands, isAvailable, perform } from "../state/commands";
import { upload } from "../state/files";
import { panel } from "../state/layout";
import { attempt, notify } from "../state/notices";
import { editable, keepsNotebooks, place, promptLink } from "../state/page";
import { Desk } from "./Desk";
import { Dialogs } from "./Dialogs";
import { Header, Logo, StateLight } from "./Header";
import { LinkedPrompt } from "./LinkedPrompt";
import { NotebookView } from "./NotebookView";
import { folderAt } from "./panels/FileTree";
import { Inbox } from "./panels/Inbox";
import { Sessions } from "./panels/Sessions";
import { Sidebar } from "./panels/Sidebar";

/** A notebook is opened, unless it is dropped on the files; anything else is uploaded. */
function receive({ dataTransfer, target }: DragEvent): void {
  const files = [...(dataTransfer?.files ?? [])];
  const [first] = files;
  const ontoFiles = panel.value === "files" && (target as Element).closest(".panel");
  if ([...(dataTransfer?.items ?? [])].some((item) => item.webkitGetAsEntry()?.isDirectory)) {
    notify("Folders cannot be uploaded. Drop the files in it, or an archive.", "warning");
  } else if (first && files.length === 1 && /\.ipynb$/i.test(first.name) && keepsNotebooks() && !ontoFiles) {
    void attempt("import the notebook", () => importNotebook(first));
  } else {
    panel.value = "files";
    void attempt("upload", () => upload(files, folderAt(target) || undefined));
  }
}

function Workspace() {
  const [dropping, setDropping] = useState(false);
  const onDrag = (event: DragEvent): void => {
    if (!event.dataTransfer?.types.includes("Files") || !editable.value) return;
    // Caught on the way down, before an editor can paste the file's bytes into a cell.
    event.preventDefault();
    event.stopPropagation();
    setDropping(event.type === "dragover");
    if (event.type === "drop") receive(event);
  };
  return (
    <div
      class="workspace"
      data-dropping={dropping || undefined}
      onDragOverCapture={onDrag}
      onDragLeaveCapture={onDrag}
      onDropCapture={onDrag}
    >
      <Header />
      <Sidebar />
      <Desk>
        <NotebookView />
      </Desk>
    </div>
  );
}

function InboxPage() {
  return (
    <>
      <header class="top">
        <Logo />
        <div class="title">
          <h1>Inbox</h1>
        </div>
        <StateLight />
        {isAvailable(commands.signOut) && (
          <button type="button" class="quiet sign-out" onClick={() => perform(commands.signOut)}>
            Sign out
          </button>
        )}
      </header>
      <main class="inbox-page">
        {promptLink ? (
          <LinkedPrompt link={promptLink} />
        ) : (
          <>
            <Inbox />
            <h2>Sessions</h2>
            <Sessions />
          </>
        )}
      </main>
    </>
  );
}

export function App() {
  return (
    <>
      {place.value?.kind === "inbox" ? <InboxPage /> : <Workspace />}
      <Dialogs />
    </>
  );
}

export function Unavailable({ reason }: { reason: string }) {
  return (
    <main class="gate">
      <div>
        <h1>This page cannot be opened</h1>
        <p role="alert">{reason}</p>
        <a href="./">Start a new notebook</a>
      </div>
    </main>
  );
}
