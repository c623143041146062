// On the sign-in page of a gateway behind a sign-on proxy: the way back to that proxy.
import { signOnProblem } from "../api/signIn";
import { signOnAgain } from "../state/signIn";

export function SignOn() {
  if (!signOnProblem.value) return null;
  return (
    <>
      <p role="status">{signOnProblem.value}</p>
      <button type="button" onClick={signOnAgain}>
        Use single sign-on
      </button>
    </>
  );
}
