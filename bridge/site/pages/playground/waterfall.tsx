import { useState } from 'preact/hooks';
import type { FrameOf } from '../../../../client/index.js';
import type { Call, TurnStats } from './call.js';
import { milliseconds, usd } from '../format.js';
import { Stages } from '../stages.js';

type Timing = FrameOf<'turn-metrics'>;

const waitOf = (timing?: Timing) => timing?.first_audio_ms ?? timing?.first_token_ms ?? 0;

function Turn({ timing, cost }: TurnStats) {
  return (
    <>
      <p class="caption">
        <strong>{milliseconds(waitOf(timing))}</strong>{' '}
        {timing?.spoken ? 'after you spoke' : 'after you typed'}
        {timing?.ahead && ', begun ahead'}
      </p>
      {timing && <Stages timing={timing} />}
      {cost && (
        <details class="cost">
          <summary>
            Cost <strong>{usd(cost.cost_usd)}</strong>
          </summary>
          <ul>
            {cost.usage.map(({ kind, provider, model, quantity, cost_usd }, at) => (
              <li key={at}>
                <span>
                  {+quantity.toFixed(1)} {kind.replaceAll('_', ' ')} · {provider} {model}
                </span>
                {usd(cost_usd)}
              </li>
            ))}
          </ul>
        </details>
      )}
    </>
  );
}

/** Where each turn's wait went, and what it cost. It shows the latest turn unless another is picked. */
export function Waterfall({ call }: { call?: Call }) {
  const [picked, pick] = useState<TurnStats>();
  const turns = [...(call?.turns.values() ?? [])].filter(({ timing }) => timing);
  const shown = turns.find((turn) => turn === picked) ?? turns.at(-1);

  return (
    <section class="waterfall" aria-labelledby="waterfall">
      <header>
        <h2 id="waterfall">Latency and cost</h2>
        {call && call.spentUsd > 0 && <small>{usd(call.spentUsd)} this call</small>}
      </header>
      {shown ? (
        <>
          <select
            aria-label="Turn"
            value={shown === picked ? shown.number : ''}
            onChange={({ currentTarget }) =>
              pick(turns.find(({ number }) => `${number}` === currentTarget.value))
            }
          >
            <option value="">Latest turn</option>
            {turns.toReversed().map(({ number, timing }) => (
              <option key={number} value={number}>
                {timing?.response_id} · {milliseconds(waitOf(timing))}
              </option>
            ))}
          </select>
          <Turn {...shown} />
        </>
      ) : (
        <p class="empty">After each turn, see where the wait went: end of turn, STT, model and TTS.</p>
      )}
    </section>
  );
}
