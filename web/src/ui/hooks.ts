import type { RefObject } from "preact";
import { useEffect, useState } from "preact/hooks";
import { describeError } from "../state/notices";
import { serverNow } from "../state/page";

/** The server's time, drawn again at each tick. */
export function useNow(tickMs: number): number {
  const [, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTicks((ticks) => ticks + 1), tickMs);
    return () => clearInterval(timer);
  }, [tickMs]);
  return serverNow();
}

const waitingToBeNear = new Map<Element, () => void>();
const nearness = new IntersectionObserver(
  (entries) => {
    for (const entry of entries) if (entry.isIntersecting) waitingToBeNear.get(entry.target)?.();
  },
  { rootMargin: "600px 0px" },
);

/** Turns true, for good, once the element comes near the screen. Costly things wait for it. */
export function useNear(ref: RefObject<Element>): boolean {
  const [near, setNear] = useState(false);
  useEffect(() => {
    const element = ref.current;
    if (near || !element) return;
    waitingToBeNear.set(element, () => setNear(true));
    nearness.observe(element);
    return () => {
      waitingToBeNear.delete(element);
      nearness.unobserve(element);
    };
  }, [near, ref]);
  return near;
}

/** Loads again when `key` changes, and every `everyMs`. The last value stays on show meanwhile. */
export function useLoaded<Value>(
  load: () => Promise<Value>,
  key: string,
  everyMs?: number,
): { value?: Value; problem?: string } {
  const [state, setState] = useState<{ value?: Value; problem?: string }>({});
  useEffect(() => {
    let current = true;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const run = async (): Promise<void> => {
      const next = await load().then(
        (value) => ({ value }),
        (error) => ({ problem: describeError(error) }),
      );
      if (!current) return;
      setState(next);
      if (everyMs) timer = setTimeout(run, everyMs);
    };
    void run();
    return () => {
      current = false;
      clearTimeout(timer);
    };
  }, [key, everyMs]);
  return state;
}
