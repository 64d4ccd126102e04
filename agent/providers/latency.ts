/** How long a request waited for its first output. One that was cancelled would have taken longer than `ms`. */
interface Sample {
  ms: number;
  isCensored?: boolean;
}

/** Enough to show a tail, and few enough to follow a provider's changes of load. */
const WINDOW = 64;

/** Stands in for a new worker's history until real times push it out. It is spread as a large hosted model's times are. */
const PRIOR: Sample[] = [250, 400, 550, 700, 1100, 1800].map((ms) => ({ ms }));

/** A request is late once this share of requests would have answered. */
const LATE_QUANTILE = 0.64;

const USUAL_QUANTILE = 0.75;

/** A shorter wait is no dead air, so a hedge would buy nothing that a caller hears. */
const MIN_HEDGE_MS = 400;

/** Each request earns a part of a hedge, which bounds the extra load on a provider that is slow for everyone. */
const BUDGET = { perRequest: 0.4, most: 5 };

/**
 * The wait before the next provider is asked too. `least` and `longTail` leave it time to be heard within two seconds of
 * the caller's last word. Only a provider that is usually slow gets more.
 */
export const FALLBACK_MS = { least: 1000, longTail: 1200, most: 4000 };

/** One model's recent times to first output in all of a worker's calls, and the delays that follow from them. It does no I/O. */
export class LatencyTracker {
  #samples: Sample[] = [];
  #budget = BUDGET.most;

  record(sample: Sample): void {
    this.#samples = [...this.#samples, sample].slice(-WINDOW);
    this.#budget = Math.min(BUDGET.most, this.#budget + BUDGET.perRequest);
  }

  /** The wait before the same request is sent again. */
  get hedgeMs(): number {
    const quantile = quantiles([...PRIOR, ...this.#samples].slice(-WINDOW));
    const [quick, late, slowest] = [quantile(0.25), quantile(LATE_QUANTILE), quantile(0.95)];
    // Where times are close together, a second request cannot overtake the first unless that has stalled.
    return Math.max(MIN_HEDGE_MS, late + quick <= slowest ? late : 2 * slowest);
  }

  get fallbackMs(): number {
    const { least, longTail, most } = FALLBACK_MS;
    // A request that was cancelled early does not show that the provider is slow.
    const known = this.#samples.filter(({ ms, isCensored }) => !isCensored || ms >= least);
    if (known.length < 2) return least;
    const quantile = quantiles(known);
    return Math.min(most, Math.max(least, Math.min(quantile(0.9), longTail), 2 * quantile(0.33)));
  }

  /** The time within which most requests have answered, or zero before the first. */
  get usualMs(): number {
    return quantiles(this.#samples)(USUAL_QUANTILE);
  }

  /** Spends one hedge of the budget, if there is one. */
  takeHedge(): boolean {
    if (this.#budget < 1) return false;
    this.#budget--;
    return true;
  }

  /** A provider that fails or limits its rate gets no hedge until further requests have earned one. */
  emptyBudget(): void {
    this.#budget = 0;
  }
}

/** The Kaplan-Meier estimate, which allows for censored times. A quantile beyond all answers is the longest wait seen. */
function quantiles(samples: Sample[]): (share: number) => number {
  let waiting = 1;
  const curve = samples
    .toSorted((a, b) => a.ms - b.ms)
    .map(({ ms, isCensored }, at) => {
      if (!isCensored) waiting *= 1 - 1 / (samples.length - at);
      return { ms, answered: 1 - waiting };
    });
  return (share) => (curve.find(({ answered }) => answered >= share) ?? curve.at(-1))?.ms ?? 0;
}
