import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { plural } from "../../model/words";
import { hasSession } from "../../state/session";
import type { TableSource } from "../../state/tables";
import { Table } from "./Table";

const VISIBLE_ROWS = 14;

/** The saved HTML is what the cell gave. The live table is the frame as it is now, so it opens only when asked. */
export function TableOutput(props: {
  source: TableSource & { shape: unknown[] };
  children: ComponentChildren;
}) {
  const [isOpen, setOpen] = useState(false);
  const { source, children } = props;
  if (isOpen)
    return (
      <Table source={source} visible={VISIBLE_ROWS} close={() => setOpen(false)}>
        {children}
      </Table>
    );
  return (
    <>
      {children}
      {hasSession.value && (
        <div class="fold">
          <button type="button" class="link" onClick={() => setOpen(true)}>
            Scroll, sort and search {plural(Number(source.shape[0]), "row")}
          </button>
        </div>
      )}
    </>
  );
}
