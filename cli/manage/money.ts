import { ALL_DIGITS } from '../../common/decimal.js';

const asDollars = new Intl.NumberFormat('en-US', { ...ALL_DIGITS, style: 'currency', currency: 'USD' });

/** A quotient that never ends is cut off this far down, well past what a number can hold. */
const QUOTIENT_DIGITS = 60;

export function dollars(usd: number): string {
  return asDollars.format(usd);
}

/** Dollars as a person types them, divided in decimal: in floating point, 0.4 / 1e6 is not 4e-7. */
export function parseDollars(what: string, typed: string, per = 1n): number {
  if (typed.includes(',')) {
    throw new Error(`${what} has a comma, which can be read in two ways. Write it like 1000 or 1.50`);
  }
  const [, whole = '', fraction = ''] = /^\$?(\d*)(?:\.(\d+))?$/.exec(typed.trim()) ?? [];
  if (!whole && !fraction) throw new Error(`${what} must be in US dollars, such as 10 or 12.50`);
  const quotient = (BigInt(whole + fraction) * 10n ** BigInt(QUOTIENT_DIGITS)) / per;
  return Number(`${quotient}e-${fraction.length + QUOTIENT_DIGITS}`);
}
