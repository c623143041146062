// Buttons that have just appeared or moved let a press pass through, since it was aimed at something else.
import { useLayoutEffect, useRef } from "preact/hooks";

/** Longer than a double tap. */
const STEADY_MS = 600;

const watched = new Map<HTMLElement, { top: number; since: number }>();
let frame = 0;

function check(): void {
  const now = performance.now();
  for (const [element, last] of watched) {
    const { top } = element.getBoundingClientRect();
    if (Math.abs(top - last.top) > 4) Object.assign(last, { top, since: now });
    element.toggleAttribute("data-moved", now - last.since < STEADY_MS);
  }
}

// Nothing reports that an element has moved, so each frame looks.
function watch(): void {
  check();
  frame = watched.size ? requestAnimationFrame(watch) : 0;
}

export function useSteady() {
  const ref = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const element = ref.current as HTMLElement;
    watched.set(element, { top: Number.NEGATIVE_INFINITY, since: 0 });
    cancelAnimationFrame(frame);
    watch();
    return () => {
      watched.delete(element);
      // The others move up once this one has gone, and a tap may come before the next frame.
      queueMicrotask(check);
    };
  }, []);
  return ref;
}
