// The controls of each kind of prompt, and how a form's entries become its answer.
import type { Prompt } from "../api/protocol";
import { plural } from "../model/words";
import type { Reply } from "../state/inbox";
import { Python } from "./outputs/Html";
import { useSteady } from "./steady";

/** JavaScript's numbers keep 15 digits, so JSON that may hold more travels as its text. */
function fromJson(text: string): Reply {
  const value: unknown = JSON.parse(text);
  return /[\d.]{16}|\de/i.test(text) ? { value_json: text } : { value };
}

/** The answer, or an Error that says what is missing. `pressed` is the value of the button that sent it. */
export function readAnswer(prompt: Prompt, form: FormData, pressed: string | undefined): Reply | Error {
  const text = String(form.get("text") ?? "");
  const chosen = form.getAll("option").map((index) => prompt.options?.[Number(index)]);
  const other = text.trim() ? text : "";
  switch (prompt.kind) {
    case "confirm":
    case "approval":
      return { value: pressed === "yes" };
    case "number":
      // The field allows 007 and .5, which JSON does not.
      return fromJson(text.replace(/^(-?)0*(\d*)/, (_, sign, whole) => sign + (whole || "0")));
    case "choice":
      return other || chosen.length ? { value: other || chosen[0] } : new Error("Choose an answer first.");
    case "multi":
      return { value: other ? [...chosen, other] : chosen };
    case "tool":
      try {
        return fromJson(text);
      } catch {
        return new Error('That is not JSON. Put text in double quotes, as in "done".');
      }
    default:
      return { value: text };
  }
}

/** Names the characters that would hide text from an approver, or put it in another order. */
export const reveal = (text: string): string =>
  text.replace(/(?![\t\n]|\r\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => {
    const number = character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
    return `‹U+${number}›`;
  });

function Options({ prompt }: { prompt: Prompt }) {
  const single = prompt.kind === "choice";
  const defaults = [prompt.default].flat();
  // An answer of one's own and one from the list exclude each other.
  const keepOne = ({ currentTarget }: { currentTarget: HTMLInputElement }): void => {
    if (!single || !currentTarget.value.trim()) return;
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
    defaultValue: prompt.default_json ?? String(prompt.default ?? ""),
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

/** A long text scrolls in its box, and a phone shows no scroll bar. */
function Length({ text }: { text: string }) {
  const lines = text.trimEnd().split("\n").length;
  if (lines <= 10 && text.length <= 300) return null;
  return (
    <p class="remark">
      {plural(lines, "line")}, {plural(text.length, "character")} in all
    </p>
  );
}

/** What is being approved or called; shown even to those who may not answer. */
export function PromptSubject({ prompt }: { prompt: Prompt }) {
  if (prompt.kind === "tool")
    return <Python code={`${prompt.name}(${JSON.stringify(prompt.arguments, null, 2)})`} />;
  // Without a headline, the question itself holds all of this.
  if (!prompt.headline) return null;
  return (
    <>
      {prompt.code && <Python code={reveal(prompt.code)} />}
      {prompt.details?.map(({ title, text }) => (
        <figure key={title} class="detail">
          <figcaption>{title}</figcaption>
          {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
          <div class="text listing" tabIndex={0}>
            {reveal(text)}
          </div>
          <Length text={text} />
        </figure>
      ))}
    </>
  );
}

export function PromptButtons({ prompt, decline }: { prompt: Prompt; decline(): void }) {
  const [yes, no] = prompt.kind === "approval" ? ["Approve", "Deny"] : ["Yes", "No"];
  const twoWay = prompt.kind === "approval" || prompt.kind === "confirm";
  return (
    <div ref={useSteady()} class="buttons">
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
