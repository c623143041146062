import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { dialog } from "../state/notices";

export function Modal(props: {
  label: string;
  class?: string;
  dismissed(): void;
  children: ComponentChildren;
}) {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const modal = element.current;
    modal?.showModal();
    // Closing, unlike removal, gives the focus back to where it was.
    return () => modal?.close();
  }, []);
  const onBackdrop = ({ target }: MouseEvent): void => void (target === element.current && props.dismissed());
  return (
    <dialog ref={element} aria-label={props.label} onCancel={props.dismissed} onMouseDown={onBackdrop}>
      <div class={props.class ?? "dialog-body"}>{props.children}</div>
    </dialog>
  );
}

export const closeDialog = (): void => {
  dialog.value = undefined;
};
