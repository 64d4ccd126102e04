import { createHash } from 'node:crypto';

export const percentile = (values, share) =>
  values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];

export const median = (values) => percentile(values, 0.5);

export const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** In the order of a hash of each item's name, which is the same on every run. */
export const shuffled = (items, nameOf) =>
  items
    .map((item) => ({ item, key: createHash('sha256').update(nameOf(item)).digest().readUInt32LE() }))
    .sort((a, b) => a.key - b.key)
    .map(({ item }) => item);

/** Tukey's approximation of the standard normal quantile, within 0.01 from the 1st to the 99th percentile. */
const normalQuantile = (share) => 4.91 * (share ** 0.14 - (1 - share) ** 0.14);

/** The value below which this share of a log-normal distribution lies. */
export const logNormal = ({ median, p95 }, share) =>
  median * (p95 / median) ** (normalQuantile(share) / normalQuantile(0.95));

/**
 * Stratified sampling. Gives `(id, series) => share`, from 0 to 1. In each series the ids take evenly spaced shares, in
 * an order that is independent of any other series'.
 */
export function stratified(ids) {
  const distinct = [...new Set(ids)];
  const orders = new Map();
  return (id, series) => {
    if (!orders.has(series))
      orders.set(
        series,
        shuffled(distinct, (one) => `${series} ${one}`),
      );
    return (orders.get(series).indexOf(id) + 0.5) / distinct.length;
  };
}
