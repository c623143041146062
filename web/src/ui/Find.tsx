// The bar for find and replace.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import {
  changeQuery,
  closeFind,
  currentMatch,
  finding,
  MAX_MATCHES,
  matches,
  query,
  queryProblem,
  replaceAll,
  replaceCurrent,
  stepMatch,
} from "../state/find";
import { editable } from "../state/page";
import { IconButton } from "./Icon";

const OPTIONS = [
  ["matchCase", "Aa", "Match case"],
  ["wholeWord", "W", "Whole words"],
  ["regex", ".*", "Regular expression"],
] as const;

const onEnter =
  (action: (backwards: boolean) => void) =>
  (event: KeyboardEvent): void => {
    if (event.key === "Enter" && !event.isComposing) action(event.shiftKey);
  };

function Count() {
  const { length } = matches.value;
  const position = currentMatch.value ? matches.value.indexOf(currentMatch.value) + 1 : 0;
  const text = length ? `${position} of ${length}${length === MAX_MATCHES ? "+" : ""}` : "No matches";
  return <output>{query.value.text && !queryProblem.value ? text : ""}</output>;
}

function Replace() {
  const [text, setText] = useState("");
  return (
    <div class="find-row">
      <input
        type="text"
        aria-label="Replace with"
        placeholder="Replace with"
        autocapitalize="off"
        spellcheck={false}
        onInput={(event) => setText(event.currentTarget.value)}
        onKeyDown={onEnter(() => replaceCurrent(text))}
      />
      <button type="button" onClick={() => replaceCurrent(text)}>
        Replace
      </button>
      <button type="button" onClick={() => replaceAll(text)}>
        Replace all
      </button>
    </div>
  );
}

export function Find() {
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    field.current?.focus({ preventScroll: true });
    field.current?.select();
  }, [finding.value]);
  if (!finding.value) return null;
  return (
    <form
      class="find"
      aria-label="Find and replace"
      onSubmit={(event) => event.preventDefault()}
      onKeyDown={({ key }) => key === "Escape" && closeFind()}
    >
      <div class="find-row">
        <input
          ref={field}
          type="text"
          aria-label="Find"
          placeholder="Find in cells"
          autocapitalize="off"
          spellcheck={false}
          value={query.value.text}
          onInput={(event) => changeQuery({ text: event.currentTarget.value })}
          onKeyDown={onEnter((backwards) => stepMatch(backwards ? -1 : 1))}
        />
        <Count />
        {OPTIONS.map(([name, sign, label]) => (
          <button
            key={name}
            type="button"
            class="quiet square"
            aria-label={label}
            title={label}
            aria-pressed={query.value[name]}
            onClick={() => changeQuery({ [name]: !query.value[name] })}
          >
            <span aria-hidden="true" data-sign={sign} />
          </button>
        ))}
        <IconButton icon="up" label="Previous match (Shift+Enter)" onClick={() => stepMatch(-1)} />
        <IconButton icon="down" label="Next match (Enter)" onClick={() => stepMatch(1)} />
        <IconButton icon="close" label="Close (Esc)" onClick={closeFind} />
      </div>
      {editable.value && <Replace />}
      {queryProblem.value && (
        <p class="problem" role="alert">
          {queryProblem.value}
        </p>
      )}
    </form>
  );
}
