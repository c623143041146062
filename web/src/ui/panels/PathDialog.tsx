import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { nameOf, normalise } from "../../model/paths";
import { describeError } from "../../state/notices";
import { Modal } from "../Modal";

export interface PathQuestion {
  title: string;
  action: string;
  path: string;
  run(path: string): Promise<void>;
}

/** It stays open, with the reason, if the path is refused. */
export function PathDialog({ question, done }: { question: PathQuestion; done(): void }) {
  const field = useRef<HTMLInputElement>(null);
  const [problem, setProblem] = useState("");
  const [working, setWorking] = useState(false);
  useLayoutEffect(() => {
    const { path } = question;
    const start = path.length - nameOf(path).length;
    const dot = path.lastIndexOf(".");
    field.current?.setSelectionRange(start, dot > start ? dot : path.length);
  }, [question]);
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    const typed = field.current?.value.trim() ?? "";
    const path = normalise(typed);
    if (!path || typed.endsWith("/")) {
      setProblem("Give a path inside the top folder, ending in a name.");
      return;
    }
    setWorking(true);
    question.run(path).then(done, (error) => {
      setProblem(describeError(error));
      setWorking(false);
    });
  };
  return (
    <Modal label={question.title} dismissed={done}>
      <h2>{question.title}</h2>
      <form onSubmit={submit}>
        <label>
          Path
          <input
            ref={field}
            type="text"
            defaultValue={question.path}
            spellcheck={false}
            autocapitalize="off"
          />
          <small>From the top folder. Folders that are missing will be made.</small>
        </label>
        {problem && (
          <p class="problem" role="alert">
            {problem}
          </p>
        )}
        <div class="buttons">
          <button type="submit" class="primary" disabled={working}>
            {question.action}
          </button>
          <button type="button" onClick={done}>
            Cancel
          </button>
        </div>
      </form>
    </Modal>
  );
}
