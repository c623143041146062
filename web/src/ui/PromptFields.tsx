// The controls of each kind of prompt, and how a form's entries become its answer.
import type { Prompt } from "../api/protocol";
import { Python } from "./outputs/Html";

/** The answer, or an Error that says what is missing. `pressed` is the value of the button that sent it. */
export function readAnswer(prompt: Prompt, form: FormData, pressed: string | undefined): unknown {
  const text = String(form.get("text") ?? "");
  const chosen = form.getAll("option").map((index) => prompt.options?.[Number(index)]);
  switch (prompt.kind) {
    case "confirm":
    case "approval":
      return pressed === "yes";
    case "number":
      return Number(text);
    case "choice":
      return text || (chosen[0] ?? new Error("Choose an answer first."));
    case "multi":
      return text ? [...chosen, text] : chosen;
    case "tool":
      try {
        return JSON.parse(text);
      } catch {
        return new Error('That is not JSON. Put text in double quotes, as in "done".');
      }
    default:
      return text;
  }
}

function Options({ prompt }: { prompt: Prompt }) {
  const single = prompt.kind === "choice";
  const defaults = [prompt.default].flat();
  // An answer of one's own and one from the list exclude each other.
  const keepOne = ({ currentTarget }: { currentTarget: HTMLInputElement }): void => {
    if (!single) return;
    for (const input of currentTarget.form?.querySelectorAll("input") ?? []) {
      if (input.type === currentTarget.type) continue;
      if (input.type === "radio") input.checked = false;
      else input.value = "";
    }
  };
  return (
    <div class="options">
      {prompt.options?.map((option, index) => (
        <label key={index} class="option">
          <input
            type={single ? "radio" : "checkbox"}
            name="option"
            value={index}
            defaultChecked={defaults.includes(option)}
            onInput={keepOne}
          />
          <span>{option}</span>
        </label>
      ))}
      {prompt.free_text && (
        <input
          type="text"
          name="text"
          aria-label="Another answer"
          placeholder="Or type another answer"
          autocomplete="off"
          onInput={keepOne}
        />
      )}
    </div>
  );
}

export function PromptFields({ prompt, labelId }: { prompt: Prompt; labelId: string }) {
  const field = {
    name: "text",
    "aria-labelledby": labelId,
    autocomplete: "off",
    defaultValue: String(prompt.default ?? ""),
  };
  switch (prompt.kind) {
    case "confirm":
    case "approval":
      return null;
    case "choice":
    case "multi":
      return <Options prompt={prompt} />;
    case "number":
      return <input type="number" step="any" required {...field} />;
    case "secret":
      return <input type="password" {...field} />;
    case "tool":
      return <input type="text" placeholder="What the call returns, as JSON" required {...field} />;
    default:
      return <input type="text" {...field} />;
  }
}

/** What is being approved or called; shown even to those who may not answer. */
export function PromptSubject({ prompt }: { prompt: Prompt }) {
  if (prompt.kind === "tool")
    return <Python code={`${prompt.name}(${JSON.stringify(prompt.arguments, null, 2)})`} />;
  return (
    <>
      {prompt.code && <Python code={prompt.code} />}
      {prompt.dependencies?.length ? <p>It first installs: {prompt.dependencies.join(", ")}</p> : null}
    </>
  );
}

export function PromptButtons({ prompt, decline }: { prompt: Prompt; decline(): void }) {
  const [yes, no] = prompt.kind === "approval" ? ["Approve", "Deny"] : ["Yes", "No"];
  const twoWay = prompt.kind === "approval" || prompt.kind === "confirm";
  return (
    <div class="buttons">
      <button type="submit" class="primary" value="yes">
        {twoWay ? yes : "Send"}
      </button>
      {twoWay && (
        <button type="submit" value="no" data-default={prompt.default === false || undefined}>
          {no}
        </button>
      )}
      {prompt.kind !== "approval" && (
        <button type="button" class="quiet" onClick={decline}>
          Decline
        </button>
      )}
    </div>
  );
}
