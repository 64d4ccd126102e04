export const DAY_MS = 86_400_000;

const plain = new Intl.NumberFormat('en-US', { maximumFractionDigits: 1 });
const dollars = (digits: Intl.NumberFormatOptions) =>
  new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD', ...digits });
const cents = dollars({});
const fine = dollars({ maximumFractionDigits: 4 });
const tiny = dollars({ maximumSignificantDigits: 2 });

export const count = (amount: number) => plain.format(amount);

export const counted = (amount: number, noun: string) => `${count(amount)} ${noun}${amount === 1 ? '' : 's'}`;

/** A turn costs a fraction of a cent, which must not read as nothing. */
export function usd(amount: number): string {
  const size = Math.abs(amount);
  return (size > 0 && size < 0.001 ? tiny : size < 1 ? fine : cents).format(amount);
}

export const percent = (share: number) => `${Math.round(share * 100)}%`;

export const milliseconds = (ms: number | null) => (ms === null ? '–' : `${count(Math.round(ms))} ms`);

export function duration(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${seconds} s`;
  if (hours === 0) return `${minutes} min ${seconds % 60} s`;
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

/** The time of day where the browser is. */
export const clock = (at: number, withSeconds = false) =>
  new Date(at).toTimeString().slice(0, withSeconds ? 8 : 5);

const fullTime = new Intl.DateTimeFormat('en-US', {
  dateStyle: 'medium',
  timeStyle: 'medium',
  hourCycle: 'h23',
});

/** The day and time where the browser is. */
export const dayAndTime = (at: string) => fullTime.format(new Date(at));

/** The backend's days are UTC's. */
export const utcDay = (at: number | string) => new Date(at).toISOString().slice(0, 10);
