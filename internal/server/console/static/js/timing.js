// Waiting, polling and debouncing, all ended by an AbortSignal.

/** Resolves after some milliseconds, or as soon as the signal aborts. */
export function sleep(ms, signal) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener('abort', end);
      resolve();
    };
    const timer = setTimeout(end, signal.aborted ? 0 : ms);
    signal.addEventListener('abort', end);
  });
}

/**
 * Runs a task now, and again after the milliseconds that it returns, while the tab
 * is visible. The function returned brings the next run forward. Runs never overlap.
 */
export function poll(task, signal) {
  let nap;
  (async () => {
    while (!signal.aborted) {
      nap = new AbortController();
      await sleep(document.hidden ? 1000 : await task(), AbortSignal.any([signal, nap.signal]));
    }
  })();
  return () => nap?.abort();
}

/** Returns a function that runs a task after a delay, and aborts the run before it. */
export function latest(task, signal) {
  let current;
  return async (delay) => {
    current?.abort();
    current = new AbortController();
    const mine = AbortSignal.any([signal, current.signal]);
    await sleep(delay, mine);
    if (!mine.aborted) await task(mine);
  };
}
