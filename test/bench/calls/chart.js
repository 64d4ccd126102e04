import { SYSTEMS } from './systems.js';
import { ms, share } from './tables.js';

/** Mid-tones on no background, which read on a white page and on a black one. */
const INK = '#737d8a';
const AVA = '#2f81f7';

const SIZE = { width: 720, height: 420 };
const PLOT = { left: 64, right: 696, top: 44, bottom: 364 };
const STEP = { ms: 250, percent: 20 };
/** The room that a label needs, by which it is moved below its dot when another is in the way. */
const LABEL = { width: 230, height: 18 };

const ticks = (most, step) => Array.from({ length: Math.floor(most / step) + 2 }, (_, at) => at * step);

/** Every system by its wait with the quick model, and by the share of paused sentences in which it cut in. */
export function chart({ quick, cutoffs }) {
  const points = Object.entries(quick)
    .filter(([name, { median }]) => cutoffs[name] && Number.isFinite(median))
    .map(([name, { median, p90 }]) => ({ name, median, p90, cutOff: cutoffs[name].cutOff }));
  const waits = points.flatMap(({ median, p90 }) => [median, p90]).filter(Number.isFinite);
  const longest = Math.max(...waits);
  const across = ticks(longest, STEP.ms * Math.ceil(longest / 2000));
  const up = ticks(Math.max(...points.map(({ cutOff }) => cutOff)), STEP.percent);
  const x = (wait) => Math.round(PLOT.left + (PLOT.right - PLOT.left) * Math.min(1, wait / across.at(-1)));
  const y = (percent) => Math.round(PLOT.bottom - ((PLOT.bottom - PLOT.top) * percent) / up.at(-1));

  const grid = [
    ...across.map(
      (wait) =>
        `<text x="${x(wait)}" y="${PLOT.bottom + 20}" text-anchor="middle">${wait.toLocaleString('en')}</text>`,
    ),
    ...up.map(
      (
        percent,
      ) => `<path d="M${PLOT.left} ${y(percent)}H${PLOT.right}" stroke="${INK}" opacity="${percent ? 0.2 : 1}"/>
  <text x="${PLOT.left - 8}" y="${y(percent) + 4}" text-anchor="end">${share(percent)}</text>`,
    ),
  ];
  const labels = [];
  const marks = points
    .toSorted((a, b) => b.cutOff - a.cutOff)
    .map(({ name, median, p90, cutOff }) => {
      const colour = name === 'ava' ? AVA : INK;
      const label = { x: Math.min(x(median) - 6, SIZE.width - LABEL.width), y: y(cutOff) - 12 };
      const isInTheWay = (other) =>
        Math.abs(other.x - label.x) < LABEL.width && Math.abs(other.y - label.y) < LABEL.height;
      if (labels.some(isInTheWay)) label.y += 34;
      labels.push(label, { x: label.x, y: y(cutOff) + 4 });
      return `<path d="M${x(median)} ${y(cutOff)}H${x(p90)}m0 -5v10" fill="none" stroke="${colour}" stroke-width="2"/>
  <circle cx="${x(median)}" cy="${y(cutOff)}" r="6" fill="${colour}"/>
  <text x="${label.x}" y="${label.y}" fill="${colour}"><tspan font-weight="bold">${SYSTEMS[name].title}</tspan>: ${ms(median)}, ${share(cutOff)}</text>`;
    });
  const middle = { x: (PLOT.left + PLOT.right) / 2, y: (PLOT.top + PLOT.bottom) / 2 };
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${SIZE.width}" height="${SIZE.height}" viewBox="0 0 ${SIZE.width} ${SIZE.height}" role="img" font-family="system-ui, sans-serif" font-size="13" fill="${INK}">
  <title>Wait against callers cut off, for Ava and three set-ups of a stock LiveKit agent</title>
  <text x="${PLOT.left}" y="20" font-size="15" font-weight="bold">Wait against callers cut off: lower left is better</text>
  <text x="${middle.x}" y="${SIZE.height - 10}" text-anchor="middle">Wait with the quick model, in ms: the dot is the median, and the line ends at p90</text>
  <text transform="translate(14 ${middle.y}) rotate(-90)" text-anchor="middle">Cut off at a pause in mid-sentence</text>
  ${[...grid, ...marks].join('\n  ')}
</svg>
`;
}
