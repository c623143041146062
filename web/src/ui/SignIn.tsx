import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { refusedWith } from "../api/protocol";
import { writeNotebook } from "../model/ipynb";
import type { Notebook } from "../model/notebook";
import { download } from "../state/actions";
import { describeError } from "../state/notices";
import { promptLink } from "../state/page";
import { signIn, unfinished } from "../state/signIn";
import { Icon } from "./Icon";
import { SignOn } from "./SignOn";

function rescue(notebook: Notebook): void {
  download(`${notebook.name}.ipynb`, writeNotebook(notebook), "application/x-ipynb+json");
  unfinished.value = { ...unfinished.value, atRisk: undefined };
}

function UnfinishedWork() {
  const { drafted, atRisk, uploads, files } = unfinished.value;
  return (
    <>
      {drafted && (
        <p role="status">
          This tab was signed out with changes that were not saved. Their text is kept in this browser, and
          comes back when the same user opens this page.
        </p>
      )}
      {atRisk && (
        <>
          <p class="problem" role="alert">
            This tab was signed out with changes that were not saved, and that this browser cannot keep.
            Download them before you leave.
          </p>
          <button type="button" onClick={() => rescue(atRisk)}>
            Download the notebook
          </button>
        </>
      )}
      {files?.map(({ name, text }) => (
        <button key={text} type="button" onClick={() => download(name, text, "text/plain")}>
          Download “{name}”, which was not saved
        </button>
      ))}
      {!!uploads?.length && <p role="status">These uploads did not finish: {uploads.join(", ")}.</p>}
    </>
  );
}

export function SignIn({ badLink }: { badLink: boolean }) {
  const [problem, setProblem] = useState(
    badLink ? "The token in that link is wrong, revoked or out of date." : "",
  );
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => field.current?.focus(), []);
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    signIn(field.current?.value.trim() ?? "").catch((error) =>
      setProblem(
        refusedWith(error, "unauthorized")
          ? "That token is wrong, revoked or out of date."
          : describeError(error),
      ),
    );
  };
  return (
    <main class="gate">
      <form onSubmit={submit}>
        <span class="logo">
          <Icon name="gate" />
        </span>
        <h1>Sign in to kernelgate</h1>
        {promptLink && <p>Sign in as {promptLink.user} to see what is waiting for you.</p>}
        <UnfinishedWork />
        <SignOn />
        <label>
          Token
          <input ref={field} type="password" name="token" autocomplete="current-password" required />
        </label>
        {problem && (
          <p class="problem" role="alert">
            {problem}
          </p>
        )}
        <button type="submit" class="primary">
          Sign in
        </button>
        <small>
          It is in the link that <code>kernelgate up</code> printed, or your operator can make you one.
        </small>
      </form>
    </main>
  );
}
