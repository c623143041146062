import "./styles/index.css";
import { render } from "preact";
import { randomId, refusedWith } from "./api/protocol";
import { connect } from "./api/socket";
import { newNotebook } from "./model/notebook";
import { startInbox } from "./state/inbox";
import { startKeys } from "./state/keys";
import { applyTheme } from "./state/layout";
import { followPromptLink } from "./state/linkedPrompt";
import { describeError } from "./state/notices";
import { openNotebook } from "./state/opening";
import { notebook, place, placeFor, promptLink, setIdentity } from "./state/page";
import { keepClientQuestions } from "./state/promptHistory";
import { followUndoableRuns } from "./state/rewind";
import { startRunner } from "./state/runner";
import { select } from "./state/selection";
import { followSession } from "./state/session";
import { identify, watchSignIn } from "./state/signIn";
import { openSession } from "./state/watching";
import { startWidgets } from "./state/widgets";
import { App, Unavailable } from "./ui/App";
import { keepKeyboardInCells } from "./ui/keepKeyboard";
import { SignIn } from "./ui/SignIn";

const RETRY_MS = 2000;

/** The gateway marks the address so when it could not accept the token in a link. */
function takeBadLinkMark(): boolean {
  const address = new URL(location.href);
  if (!address.searchParams.has("refused")) return false;
  address.searchParams.delete("refused");
  history.replaceState(null, "", address);
  return true;
}

function showSignIn(badLink = false): void {
  setIdentity(undefined);
  render(<SignIn badLink={badLink} />, document.body);
}

function showSignedOut(): void {
  showSignIn();
  notebook.value = newNotebook(randomId());
  document.title = "kernelgate";
}

async function open(): Promise<void> {
  const user = await identify();
  setIdentity(user);
  const here = placeFor(user);
  if (here.kind === "notebook") await openNotebook(here.id, here.fresh, user.user);
  else if (here.kind === "session") openSession(here.session, user.user);
  place.value = here;

  connect();
  startInbox();
  if (promptLink) followPromptLink(promptLink);
  if (here.kind !== "inbox") {
    followSession(here.kind === "notebook" && here.fresh);
    startRunner();
    startWidgets();
    followUndoableRuns();
    keepClientQuestions();
    startKeys();
    keepKeyboardInCells();
  }
  if (here.kind === "notebook") select(0, { edit: notebook.value.cells[0]?.source === "" });
  render(<App />, document.body);
  watchSignIn(user, showSignedOut);
}

function start(): void {
  open().catch((error) => {
    if (refusedWith(error, "unauthorized")) return showSignIn();
    render(<Unavailable reason={describeError(error)} />, document.body);
    if (refusedWith(error, "unavailable")) setTimeout(start, RETRY_MS);
  });
}

applyTheme();
if (takeBadLinkMark()) showSignIn(true);
else start();
