import type { HeardAt } from '../input/turn-taking.js';
import type { ResponseWriter } from '../output/response.js';
import type { Voice } from '../output/speech.js';
import { instrumentTts } from '../providers/instrumentation.js';
import type { Mark, Timing } from './events.js';

/** Times one turn, from its input to its first audio. */
export class TurnMetrics {
  readonly timing: Timing;
  readonly #zero: number;

  constructor(heard?: HeardAt) {
    this.timing = { spoken: heard !== undefined, ahead: false };
    this.#zero = heard?.sound ?? performance.now();
    if (heard?.transcript !== undefined) this.#mark('stt', heard.transcript);
    if (heard) this.#mark('endOfTurn');
  }

  /** Marks the request to the model. The returned writer marks the first text of the reply. */
  writer(writer: ResponseWriter, preemptive?: { wasUsed: boolean }): ResponseWriter {
    this.#mark('modelStart');
    return {
      ...writer,
      write: (text, voiced) => {
        if (this.timing.firstTokenMs === undefined) this.timing.ahead = preemptive?.wasUsed ?? false;
        this.#mark('firstToken');
        return writer.write(text, voiced);
      },
    };
  }

  /** The same voice, which marks the start of synthesis, its first audio and the start of playback. */
  voice(voice: Voice, onAudible: () => void): Voice {
    const tts = instrumentTts(voice.tts, () => {
      this.#mark('ttsStart');
      return ({ kind }) => kind === 'output' && this.#mark('ttsAudio');
    });
    return {
      ...voice,
      tts,
      onStart: (speech) => {
        this.#mark('firstAudio');
        voice.onStart(speech);
        onAudible();
      },
    };
  }

  #mark(name: Mark, at = performance.now()): void {
    this.timing[`${name}Ms`] ??= Math.max(0, Math.round(at - this.#zero));
  }
}
