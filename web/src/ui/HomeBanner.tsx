// Says so when a notebook's code does not run in the folder that has its file.
import { isOwnSession } from "../model/ownSessions";
import { switchToNewSession } from "../state/actions";
import { home, sessionHome } from "../state/home";
import { attempt } from "../state/notices";
import { editable, notebook, sessionName } from "../state/page";
import { hasSession } from "../state/session";

export function HomeBanner() {
  const [file, session] = [home.value, sessionHome.value];
  if (!file?.path || !hasSession.value || !editable.value) return null;
  if (session?.workspace === file.workspace && session.folder === file.folder) return null;
  // Whoever keeps an agent's session as a notebook means to stay in that session.
  if (!isOwnSession(notebook.peek().id, sessionName.value)) return null;
  return (
    <div class="banner info" role="status">
      <p>
        This notebook is now the file “{file.path}”, but its session still works in the folder where it began
        {session ? "" : ", whose files end with it"}. A new session starts beside the file, with no variables.
      </p>
      <button type="button" onClick={() => attempt("start a new session", switchToNewSession)}>
        Start one
      </button>
    </div>
  );
}
