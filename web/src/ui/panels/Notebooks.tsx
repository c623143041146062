import { useState } from "preact/hooks";
import { deleteNotebook, listNotebooks, type NotebookSummary, renameNotebook } from "../../api/notebooks";
import { formatAge } from "../../model/words";
import { commands, perform } from "../../state/commands";
import { attempt } from "../../state/notices";
import { keepsNotebooks, notebook, notebookLink, serverNow } from "../../state/page";
import { confirmRemoval } from "../../state/removal";
import { rename, savedRevision } from "../../state/saver";
import { NameField } from "../Header";
import { useLoaded } from "../hooks";
import { Icon, IconButton } from "../Icon";

const isOpen = (summary: NotebookSummary): boolean => summary.id === notebook.peek().id;

const remove = (summary: NotebookSummary): Promise<void> =>
  confirmRemoval({
    title: "Delete this notebook?",
    what: `“${summary.path ?? summary.name}”`,
    notebooks: [summary],
    remove: () => deleteNotebook(summary.id),
  });

async function giveName(summary: NotebookSummary, name: string): Promise<void> {
  await (isOpen(summary) ? rename(name) : renameNotebook(summary.id, name));
  savedRevision.value += 1;
}

function Row({ summary }: { summary: NotebookSummary }) {
  const [renaming, setRenaming] = useState(false);
  const done = (name: string | undefined): void => {
    setRenaming(false);
    if (name) void attempt("rename the notebook", () => giveName(summary, name));
  };
  if (renaming) {
    return (
      <li class="row">
        <NameField name={summary.name} label="New name" done={done} focused />
      </li>
    );
  }
  return (
    <li class="row">
      <a href={notebookLink(summary.id)} aria-current={isOpen(summary) ? "page" : undefined}>
        <span class="label">{summary.name}</span>
        <small>
          {formatAge(serverNow() - summary.updated_at)}
          {summary.path && ` · ${summary.path}`}
        </small>
      </a>
      {keepsNotebooks() && (
        <span class="row-tools">
          <IconButton icon="pencil" label={`Rename ${summary.name}`} onClick={() => setRenaming(true)} />
          <IconButton
            icon="trash"
            label={`Delete ${summary.name}`}
            onClick={() => attempt("delete the notebook", () => remove(summary))}
          />
        </span>
      )}
    </li>
  );
}

export function Notebooks() {
  const { value, problem } = useLoaded(listNotebooks, String(savedRevision.value), 15_000);
  const [filter, setFilter] = useState("");
  const shown = value?.filter(({ name }) => name.toLowerCase().includes(filter.toLowerCase()));
  return (
    <>
      {keepsNotebooks() && (
        <div class="buttons">
          <button type="button" onClick={() => perform(commands.create)}>
            <Icon name="plus" /> New
          </button>
          <button type="button" onClick={() => perform(commands.import)}>
            <Icon name="upload" /> Import
          </button>
        </div>
      )}
      {(filter || (value?.length ?? 0) > 8) && (
        <input
          type="search"
          aria-label="Find a notebook"
          placeholder="Find"
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
      )}
      {problem && <p class="problem">{problem}</p>}
      {value?.length === 0 && <p class="empty">Notebooks save themselves here as you type.</p>}
      <ul class="rows">
        {shown
          ?.sort((left, right) => right.updated_at - left.updated_at)
          .map((summary) => (
            <Row key={summary.id} summary={summary} />
          ))}
      </ul>
    </>
  );
}
