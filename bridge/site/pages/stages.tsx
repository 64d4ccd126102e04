import './stages.css';
import { turnStages, type TurnTiming } from '../../../common/turn-stages.js';
import { milliseconds } from './format.js';

/** A turn's latency waterfall. */
export function Stages({ timing }: { timing: TurnTiming }) {
  const stages = turnStages(timing);
  const percent = (ms: number) => `${(100 * ms) / Math.max(1, ...stages.map(({ to }) => to))}%`;
  return (
    <dl class="stages">
      {stages.map(({ name, label, from, to }) => (
        <div key={name} data-stage={name}>
          <dt>{label}</dt>
          <dd>
            <span class="track">
              <i style={{ left: percent(from), width: percent(to - from) }} />
            </span>
            {milliseconds(to - from)}
          </dd>
        </div>
      ))}
    </dl>
  );
}
