import wrtc from '@roamhq/wrtc';
import { EventEmitter, once } from 'node:events';
import { loudness, speak } from './speech.js';

export const CALLER_RATE = 48_000;
const FRAME_MS = 10;
const FRAME_SAMPLES = (CALLER_RATE / 1000) * FRAME_MS;
export const AUDIBLE = 500;

/** A plain WebRTC peer that sends and receives audio, signalling over an AvA client. */
export class Caller extends EventEmitter {
  /** How much sound it has received, and when it last did. */
  heardMs = 0;
  lastHeardAt = 0;
  #peer = new wrtc.RTCPeerConnection({ iceServers: [] });
  #microphone = new wrtc.nonstandard.RTCAudioSource();
  #track = this.#microphone.createTrack();
  #saying = new Int16Array();
  #sink;
  #clock;

  constructor(client) {
    super();
    this.client = client;
    this.#peer.addTrack(this.#track);
    this.#peer.onicecandidate = ({ candidate }) => client.send({ type: 'candidate', candidate });
    this.#peer.ontrack = ({ track }) => {
      this.#sink?.stop();
      this.#sink = new wrtc.nonstandard.RTCAudioSink(track);
      this.#sink.ondata = ({ samples, sampleRate }) => {
        if (loudness(samples) < AUDIBLE) return;
        this.heardMs += FRAME_MS;
        this.lastHeardAt = performance.now();
        this.emit('sound', samples, sampleRate);
      };
    };
    this.#peer.onconnectionstatechange = () => this.emit(this.#peer.connectionState);

    let sentUntil = performance.now();
    this.#clock = setInterval(() => {
      for (; sentUntil + FRAME_MS <= performance.now(); sentUntil += FRAME_MS) this.#sendFrame();
    }, FRAME_MS / 2);
    void client.closed.then(() => this.close());
  }

  /** `shape` turns the offer into what goes on the wire. Resolves once media can flow. */
  async offer({ iceRestart = false, shape = (offer) => offer } = {}) {
    const { type, sdp } = await this.#peer.createOffer({ iceRestart });
    await this.#peer.setLocalDescription({ type, sdp });
    this.client.send({ type: 'offer', offer: shape({ type, sdp }) });
    await this.#peer.setRemoteDescription((await this.client.next('answer')).answer);
    if (this.#peer.connectionState !== 'connected') await this.#until('connected');
    return this;
  }

  /** Takes text or samples. Resolves when the last of it has been sent. */
  async say(speech) {
    this.#saying = typeof speech === 'string' ? speak(speech, CALLER_RATE) : speech;
    await this.#until('said');
  }

  async waitForAudio(ms = FRAME_MS) {
    const enough = this.heardMs + ms;
    while (this.heardMs < enough) await this.#until('sound');
  }

  close() {
    clearInterval(this.#clock);
    this.#sink?.stop();
    this.#track.stop();
    this.#peer.close();
  }

  #until(event) {
    return once(this, event, { signal: AbortSignal.timeout(20_000) }).catch(() => {
      throw new Error(`The caller timed out waiting for "${event}"`);
    });
  }

  #sendFrame() {
    const samples = new Int16Array(FRAME_SAMPLES);
    samples.set(this.#saying.subarray(0, FRAME_SAMPLES));
    this.#microphone.onData({ samples, sampleRate: CALLER_RATE });
    if (this.#saying.length === 0) return;
    this.#saying = this.#saying.subarray(FRAME_SAMPLES);
    if (this.#saying.length === 0) this.emit('said');
  }
}
