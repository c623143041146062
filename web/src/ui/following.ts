// Scrolls when the notebook grows, so that what the reader was looking at stays in view.
import { useLayoutEffect, useRef } from "preact/hooks";
import { place } from "../state/page";

const NEAR_END_PX = 240;
const TOP_MARGIN_PX = 120;
const BOTTOM_MARGIN_PX = 72;

/** Output that pushes the next editor off the screen is followed, but never past that output's own start. */
function keepEditorInView(grownPx: number): void {
  const cell = document.activeElement?.closest(".source")?.closest(".cell");
  const above = cell?.previousElementSibling?.querySelector(".cell-outputs, .ending");
  if (!cell || !above) return;
  const { top } = cell.getBoundingClientRect();
  if (top - grownPx > innerHeight) return;
  const wanted = top + BOTTOM_MARGIN_PX - innerHeight;
  scrollBy(0, Math.max(0, Math.min(wanted, above.getBoundingClientRect().top - TOP_MARGIN_PX)));
}

export function useFollowing() {
  const sheet = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    let height = 0;
    const observer = new ResizeObserver(() => {
      const before = height;
      height = document.documentElement.scrollHeight;
      const watchingTheEnd = place.peek()?.kind === "session" && scrollY + innerHeight > before - NEAR_END_PX;
      if (watchingTheEnd && !document.activeElement?.closest(".prompt")) scrollTo(0, height);
      else if (height > before) keepEditorInView(height - before);
    });
    observer.observe(sheet.current as HTMLElement);
    return () => observer.disconnect();
  }, []);
  return sheet;
}
