// What the dialogs for share links and for agents' tokens both do: make one, and list and revoke them.
import { useState } from "preact/hooks";
import { revokeToken, type Token } from "../api/tokens";
import { describeError } from "../state/notices";
import { useLoaded } from "./hooks";

interface TokenForm<Made> {
  made?: Made;
  tokens: Token[];
  problem?: string;
  report(error: unknown): void;
  submit(event: SubmitEvent): void;
  revoke(id: string): void;
}

export function useTokenForm<Made extends { id: string }>(
  make: (form: FormData) => Promise<Made>,
  load: () => Promise<Token[]>,
): TokenForm<Made> {
  const [made, setMade] = useState<Made>();
  const [isMaking, setMaking] = useState(false);
  const [problem, setProblem] = useState("");
  const [revoked, setRevoked] = useState("");
  const listing = useLoaded(load, `${made?.id} ${revoked}`);
  const report = (error: unknown): void => setProblem(describeError(error));
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    if (isMaking || made) return;
    setProblem("");
    setMaking(true);
    make(new FormData(event.target as HTMLFormElement))
      .then(setMade, report)
      .finally(() => setMaking(false));
  };
  const revoke = (id: string): void => {
    setProblem("");
    revokeToken(id).then(() => {
      if (id === made?.id) setMade(undefined);
      setRevoked(id);
    }, report);
  };
  return { made, tokens: listing.value ?? [], problem: problem || listing.problem, report, submit, revoke };
}
