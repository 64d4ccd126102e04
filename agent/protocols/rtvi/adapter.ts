import { AudioRateLimit, TokenBucket } from '../../../common/ava/token-bucket.js';
import { FrameRefusal } from '../../../common/ava/refusal.js';
import { blockedFrame } from '../../../common/billing.js';
import { parseObject, TooManyValues } from '../../../common/json-object.js';
import { MicAudio, type Pcm } from '../../../common/mic-audio.js';
import { LISTENING_RATE } from '../../../common/pcm.js';
import { describeFirstIssue } from '../../../common/validation.js';
import { version } from '../../../common/version.js';
import { END_REASONS, isHangUp, type EndReason } from '../../../protocol/end-reasons.js';
import { clientMessages, envelope, RTVI_LABEL, RTVI_VERSION } from '../../../protocol/rtvi/messages.js';
import type { ClientData, ClientMessageType } from '../../../protocol/rtvi/messages.js';
import type { SessionEvent } from '../../session/events.js';
import type { VoiceSession } from '../../session/voice-session.js';
import type { CallContext, Channel, Inbound, ProtocolAdapter, Refusal } from '../adapter.js';
import { AvaExtension } from './ava-extension.js';
import { Client, FunctionCalls, Transcripts } from './events.js';
import { rtviObserver, sendAudioLevels } from './metrics.js';

/** Some clients never say that they are ready. */
const READY_MS = 3000;
/** The most audio buffered during the handshake. The oldest is dropped. */
const HELD_SAMPLES = 20 * LISTENING_RATE;
const MAX_WAITING = 200;
/** Keys pressed within this long of each other are one number, unless # ends it sooner. */
const KEYPAD_MS = 1500;
const MAX_KEYS = 100;

type Handlers = { [Type in ClientMessageType]: (data: ClientData<Type>, id: string) => void };
type Task = (ready: Ready) => Promise<void> | void;

/** What exists once the handshake is over. */
interface Ready {
  session: VoiceSession;
  extension: AvaExtension;
  transcripts: Transcripts;
  functionCalls: FunctionCalls;
  levels?: ReturnType<typeof sendAudioLevels>;
}

/** RTVI on any transport: the handshake, requests as the session's commands, and an answer to every request. */
export class RtviAdapter implements ProtocolAdapter {
  readonly #client: Client;
  readonly #mic = new MicAudio();
  readonly #messages = new TokenBucket('frames');
  readonly #audio = new AudioRateLimit();
  /** Requests run one at a time, once the handshake is over. */
  readonly #tasks: Task[] = [];
  readonly #heldAudio: Int16Array[] = [];
  #call!: CallContext;
  #deadline?: NodeJS.Timeout;
  #ready?: Ready;
  /** The error for every request, once billing has blocked the session. */
  #blocked?: string;
  #keys = '';
  #keypadTimer?: NodeJS.Timeout;
  #isWorking = false;
  #isClosed = false;

  readonly #handlers: Handlers = {
    'client-ready': ({ version }, id) => this.#sendReady(this.#negotiate(version, id), id),
    'disconnect-bot': () => this.#call.end('dismissed'),
    'client-message': (data, id) => this.#request(id, (ready) => this.#answer(ready, id, data)),
    'send-text': (data, id) => this.#request(id, (ready) => this.#sendText(ready, id, data)),
    'send-file': ({ content = '', file, options }, id) =>
      this.#request(id, async (ready) => {
        const jpeg = await ready.extension.readImage(file.source.bytes);
        this.#sendText(ready, id, { content, options }, jpeg);
      }),
    dtmf: ({ buttons }, id) => this.#request(id, ({ session }) => this.#press(session, buttons)),
    'llm-function-call-result': ({ tool_call_id, result }, id) =>
      this.#request(id, ({ session }) => {
        if (!session.submitToolResult(tool_call_id, result))
          throw new FrameRefusal('out_of_turn', 'No call with that tool_call_id is waiting for the client.');
      }),
    'raw-audio': ({ base64Audio: data, sampleRate, numChannels: channels }) =>
      this.#pushRawAudio({ data, sampleRate, channels }),
    'raw-audio-batch': ({ base64AudioBatch, sampleRate, numChannels: channels }) =>
      this.#pushRawAudio({ data: Buffer.concat(base64AudioBatch), sampleRate, channels }),
  };

  constructor(private readonly channel: Channel) {
    this.#client = new Client(channel);
  }

  start(call: CallContext): void {
    this.#call = call;
    this.#deadline = setTimeout(() => {
      try {
        this.#sendReady(RTVI_VERSION);
      } catch (error) {
        call.crash(error);
      }
    }, READY_MS);
    for (const { message } of call.badSettings ?? []) this.#enqueue(() => this.#client.error(message));
  }

  /** An RTVI room has one client and is no meeting, so participants are not tracked. */
  receive(message: Inbound): void {
    if (message.kind === 'rtvi') this.#receive(message.bytes);
    else if (message.kind === 'audio') this.#pushAudio(message.samples);
    else if (message.kind === 'outputConnected') this.#enqueue(({ session }) => session.connectOutput());
    else if (message.kind === 'push') this.#enqueue(() => this.#client.send('server-message', message.data));
  }

  onEvent(event: SessionEvent): void {
    if (!this.#ready) return;
    const { extension, transcripts, functionCalls } = this.#ready;
    extension.onEvent(event);
    transcripts.onEvent(event);
    if (event.kind === 'tools') functionCalls.onEvent(event.event);
    if (event.kind !== 'blocked' || this.#blocked) return;
    const { reason, balanceUsd, phrases } = event;
    this.#blocked = blockedFrame(reason, balanceUsd, this.#call.resolved.client.widget, phrases).message;
    functionCalls.close();
    this.#client.send('user-mute-started');
  }

  close(reason: EndReason, refusal?: Refusal): void {
    this.#isClosed = true;
    clearTimeout(this.#deadline);
    this.#mic.close();
    clearTimeout(this.#keypadTimer);
    clearInterval(this.#ready?.levels?.timer);
    this.#ready?.extension.close();
    this.#ready?.functionCalls.close();
    const { frame, error, isInterruption } = END_REASONS[reason];
    const hasStarted = this.#deadline !== undefined;
    if (!hasStarted && !this.channel.room) return;
    if (reason === 'abandoned' || isHangUp(reason)) this.#client.send('server-message', frame);
    const cause = !hasStarted && isInterruption ? 'The call could not be set up. Try again shortly.' : error;
    const fatal = refusal?.message ?? this.#blocked ?? cause;
    if (fatal) this.#client.error(fatal, true);
  }

  /** One message as JSON. One without RTVI's label is ignored. */
  #receive(bytes: Uint8Array): void {
    let fields: Record<string, unknown> | undefined;
    try {
      fields = parseObject(bytes);
    } catch (error) {
      if (error instanceof TooManyValues) this.#client.error(error.message);
    }
    if (fields?.label !== RTVI_LABEL) return;
    const message = envelope.safeParse(fields);
    if (!message.success) return this.#client.error(`Bad RTVI message. ${describeFirstIssue(message.error)}`);
    const { type, id, data } = message.data;
    try {
      if (!/^(raw-audio|raw-audio-batch|disconnect-bot)$/.test(type)) this.#messages.spend(1);
      if (!Object.hasOwn(clientMessages, type))
        throw new FrameRefusal('unknown_type', `Unsupported message type "${type}".`);
      const known = type as ClientMessageType;
      const parsed = clientMessages[known].safeParse(data ?? undefined);
      if (!parsed.success)
        throw new FrameRefusal('bad_field', `Bad ${type}. ${describeFirstIssue(parsed.error)}`);
      (this.#handlers[known] as (data: unknown, id: string) => void)(parsed.data, id);
    } catch (error) {
      this.#refuseRequest(error, id);
    }
  }

  /** Notes the client's version, and returns the one to answer with. */
  #negotiate(declared: unknown, id: string): string {
    const [whole, major, minor] =
      (typeof declared === 'string' && /^(\d{1,9})\.(\d{1,9})\.\d{1,9}$/.exec(declared)) || [];
    if (whole && [1, 2].includes(Number(major))) {
      this.#client.version = { major: Number(major), minor: Number(minor) };
      return this.#client.isLegacy ? whole : RTVI_VERSION;
    }
    // An unknown client gets nothing that needs a recent version.
    this.#client.version = { major: 2, minor: 0 };
    const problem = whole
      ? `RTVI ${whole} is not compatible with this server's ${RTVI_VERSION}`
      : 'client-ready needs a version such as 2.3.0';
    this.#client.send('error-response', { error: `${problem}. The call goes on.` }, id);
    return RTVI_VERSION;
  }

  #sendReady(answer: string, id?: string): void {
    clearTimeout(this.#deadline);
    const { hasCameras, sessionId } = this.channel;
    const about = { library: 'ava', library_version: version, session_id: sessionId };
    const audio_out = this.#call.resolved.config.modalities?.includes('audio') ?? true;
    const video = { video_in: hasCameras, screen_in: hasCameras, video_out: false };
    const capabilities = { audio_in: true, audio_out, ...video, metrics: true };
    this.#client.send('bot-ready', { version: answer, about, capabilities }, id);
    if (!this.#ready) this.#startSession();
  }

  #startSession(): void {
    const client = this.#client;
    const { output } = this.channel;
    const { resolved, openSession } = this.#call;
    const option = (name: 'raw_text' | 'raw_vad' | 'audio_levels') =>
      resolved.config.rtvi?.[name] ?? resolved.persona?.rtvi?.[name] ?? false;
    const write = (samples: Int16Array) => {
      this.#ready?.levels?.bot.add(samples);
      return output.write(samples);
    };
    const session = openSession({
      output: { write, clear: output.clear },
      outputIsConnected: !this.channel.room,
      looksWhenAsked: true,
      observer: rtviObserver(client, option('raw_text')),
    });
    const isExpressive = resolved.agentConfig.providers.voice.expressive;
    this.#ready = {
      session,
      extension: new AvaExtension(client, session, resolved),
      transcripts: new Transcripts(client, { isExpressive, sendsRawVad: option('raw_vad') }),
      functionCalls: new FunctionCalls(client, resolved),
      levels: option('audio_levels') ? sendAudioLevels(client) : undefined,
    };
    session.start();
    for (const samples of this.#heldAudio.splice(0)) this.#pushAudio(samples);
    void this.#runTasks();
  }

  #pushAudio(samples: Int16Array): void {
    if (!this.#ready) {
      const held = this.#heldAudio.push(samples);
      if (held > 1 && held * samples.length > HELD_SAMPLES) this.#heldAudio.shift();
    } else if (!this.#blocked) {
      this.#ready.levels?.user.add(samples);
      this.#ready.session.pushAudio(samples);
    }
  }

  #pushRawAudio(pcm: Pcm): void {
    const frames = pcm.data.length / 2 / pcm.channels;
    if (!Number.isInteger(frames))
      throw new FrameRefusal('bad_field', 'Expected whole 16-bit samples for every channel.');
    this.#audio.spend(pcm);
    this.#pushAudio(this.#mic.convert(pcm));
  }

  #sendText(ready: Ready, id: string, { content, options }: ClientData<'send-text'>, jpeg?: string): void {
    const { session, transcripts } = ready;
    if (!session.hasRoomForTurn)
      throw new FrameRefusal('rate_limited', 'Too many turns are waiting for an answer.');
    transcripts.userInput({ text: content, input_type: 'chat', final: true, msg_id: id });
    if (jpeg) session.pushImage({ source: 'chat_message', jpeg });
    if (options?.run_immediately === false) session.appendText(content);
    else this.#ask(session, content, options?.audio_response);
  }

  #press(session: VoiceSession, buttons: string[]): void {
    const enter = () => {
      if (!this.#blocked) this.#ask(session, `DTMF: ${this.#keys}`);
      this.#keys = '';
    };
    for (const button of buttons) {
      session.keepCall();
      clearTimeout(this.#keypadTimer);
      this.#keys += button;
      if (button === '#' || this.#keys.length >= MAX_KEYS) enter();
      else this.#keypadTimer = setTimeout(enter, KEYPAD_MS);
    }
  }

  #ask(session: VoiceSession, text: string, speak?: boolean): void {
    session.interrupt();
    if (text) this.#client.send('user-llm-text', { text });
    session.sendText({ text, speak });
  }

  /** A `client-message` names one of the persona's callable tools, or else an AvA frame. */
  async #answer({ session, extension }: Ready, id: string, { t, d }: ClientData<'client-message'>) {
    const respond = (result: unknown) =>
      this.#client.send('server-response', { t, d: result ?? undefined }, id);
    if (!this.#call.resolved.persona?.rtvi?.callable_tools?.includes(t)) {
      respond(await extension.request(t, d));
      return;
    }
    // A tool may be slow, and later messages do not wait for it.
    session.invokeTool(t, d ?? {}).then(
      (outcome) =>
        outcome.ok
          ? respond(outcome.result)
          : this.#client.send('error-response', { error: outcome.error.message }, id),
      (error: unknown) => this.#refuseRequest(error, id),
    );
  }

  #request(id: string, task: Task): void {
    if (this.#tasks.length >= MAX_WAITING)
      throw new FrameRefusal('rate_limited', 'Too many requests are waiting.');
    this.#enqueue(async (ready) => {
      try {
        if (this.#blocked) throw new FrameRefusal('out_of_turn', this.#blocked);
        await task(ready);
      } catch (error) {
        this.#refuseRequest(error, id);
      }
    });
  }

  #enqueue(task: Task): void {
    this.#tasks.push(task);
    void this.#runTasks();
  }

  async #runTasks(): Promise<void> {
    if (!this.#ready || this.#isWorking) return;
    this.#isWorking = true;
    while (this.#tasks.length > 0 && !this.#isClosed) await this.#tasks.shift()?.(this.#ready);
    this.#isWorking = false;
  }

  #refuseRequest(error: unknown, id: string): void {
    if (error instanceof FrameRefusal) this.#client.send('error-response', { error: error.message }, id);
    else if (!this.#isClosed) this.#call.crash(error);
  }
}
