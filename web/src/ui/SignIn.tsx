import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { call } from "../api/http";
import { refusedWith } from "../api/protocol";
import { describeError } from "../state/notices";
import { Icon } from "./Icon";

export function SignIn({ badLink }: { badLink: boolean }) {
  const [problem, setProblem] = useState(
    badLink ? "The token in that link is wrong, revoked or out of date." : "",
  );
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => field.current?.focus(), []);
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    const pasted = field.current?.value.trim() ?? "";
    // People paste the whole link as often as the token in it.
    const token = /[?&]token=([^&#\s]+)/.exec(pasted)?.[1] ?? pasted;
    call("POST", "sign-in", { token }).then(
      () => location.reload(),
      (error) =>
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
