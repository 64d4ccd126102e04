/** The most that Intl allows on Node 20, and finer than the ledger's unit. */
export const ALL_DIGITS = { maximumFractionDigits: 20 };
const asDecimal = new Intl.NumberFormat('en-US', { ...ALL_DIGITS, useGrouping: false });

/** A number with no exponent and no separators. */
export function decimal(value: number): string {
  return asDecimal.format(value);
}
