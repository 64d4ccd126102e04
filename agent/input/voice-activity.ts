/** Silero's recommended threshold and hysteresis: it takes more to start a voice than to keep one going. */
const HYSTERESIS = 0.15;
export const VOICE_ABOVE = { starts: 0.5, goesOn: 0.5 - HYSTERESIS };
/** Two windows: shorter than a syllable, longer than a click. */
export const SYLLABLE_MS = 64;
/** Sound this far below the level of the caller's turn is soft, and may be a background voice. */
export const SOFT_DB = 16;
/** After this much quiet the voice has stopped. */
const VOICE_STOPS_MS = 400;

/** When the VAD alone, with no transcript, counts as the caller speaking. */
export interface VadTuning {
  isOn: boolean;
  threshold: number;
  /** A voice must last this long to pause the agent's speech. */
  minSpeechMs: number;
  /** After pausing the agent, the caller must be silent this long before the VAD can pause it again. */
  minSilenceMs: number;
}

export const DEFAULT_VAD: VadTuning = { isOn: true, threshold: 0.75, minSpeechMs: 200, minSilenceMs: 400 };

/** An unbroken stretch of voice, on the audio clock. */
export interface Span {
  startMs: number;
  endMs: number;
}

function lengthen(spanMs: number, probability: number, threshold: number, ms: number): number {
  const lasts = Math.max(threshold - HYSTERESIS, threshold / 2);
  return probability > (spanMs > 0 ? lasts : threshold) ? spanMs + ms : 0;
}

/**
 * Turns the VAD's probabilities into spans of voice. A client's higher threshold affects only interruptions, not STT
 * or the end of a turn.
 */
export class VoiceActivity {
  clockMs = 0;
  quietMs = Infinity;
  /** There is a voice, or was one a moment ago. */
  isOn = false;
  /** How long the present sound has been above the client's threshold. */
  aboveThresholdMs = 0;
  /** The present stretch of voice, or else the last. It grows in place. */
  span?: Span;
  #spanMs = 0;

  constructor(private readonly threshold: number) {}

  push(probability: number, ms: number): void {
    this.clockMs += ms;
    this.aboveThresholdMs = lengthen(this.aboveThresholdMs, probability, this.threshold, ms);
    this.#spanMs = lengthen(this.#spanMs, probability, Math.min(VOICE_ABOVE.starts, this.threshold), ms);
    this.quietMs = this.#spanMs > 0 ? 0 : this.quietMs + ms;
    if (this.#spanMs >= SYLLABLE_MS) {
      if (!this.span || this.#spanMs - ms < SYLLABLE_MS)
        this.span = { startMs: this.clockMs - this.#spanMs, endMs: 0 };
      this.span.endMs = this.clockMs;
      this.isOn = true;
    } else if (this.quietMs >= VOICE_STOPS_MS) {
      this.isOn = false;
    }
  }

  get isSounding(): boolean {
    return this.span?.endMs === this.clockMs;
  }
}
