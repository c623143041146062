import { BLOCK_ROWS } from "../../state/tables";
import { Modal } from "../Modal";
import { Table } from "./Table";

export function TableDialog({ variable, close }: { variable: string; close(): void }) {
  const visible = Math.max(5, Math.min(Math.floor((innerHeight - 320) / 26), BLOCK_ROWS));
  return (
    <Modal label={variable} class="table-dialog" dismissed={close}>
      <h2 class="label">{variable}</h2>
      <Table source={{ variable }} visible={visible} close={close} />
    </Modal>
  );
}
