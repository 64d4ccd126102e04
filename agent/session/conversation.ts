import { Latch } from '../../common/latch.js';
import { joinSamples } from '../../common/pcm.js';
import { CallControl } from '../features/call-control/call-control.js';
import { Meeting } from '../features/meetings/meeting.js';
import { Presenter } from '../features/presentations/presenter.js';
import { GenerationLoop } from '../generation/generation-loop.js';
import { AudioInput } from '../input/audio-input.js';
import type { HeardAt } from '../input/turn-taking.js';
import type { Person, UserInput, Utterance } from '../input/user-input.js';
import { failure, type Stage } from '../output/events.js';
import { withoutExpressions } from '../output/markup.js';
import { Response, type Outcome, type ResponseWriter } from '../output/response.js';
import { SpeechOutput } from '../output/speech-output.js';
import { loggable, type TextToSpeech } from '../providers/types.js';
import type { ResumableInput } from '../tools/plan.js';
import { Announcer } from './announcer.js';
import type { TurnState } from './events.js';
import { TurnMetrics } from './turn-metrics.js';
import { TurnQueue, type QueuedTurn } from './turn-queue.js';
import type { VoiceSession } from './voice-session.js';

/** Further turns are refused while this many are waiting. */
export const MAX_WAITING_TURNS = 32;
/** Opening words other than the greeting wait this long for the caller's audio to connect, or nobody would hear them. */
const OUTPUT_CONNECT_MS = 3000;
/** About how long after the model's first token the voice has audio. */
const FIRST_AUDIO_MS = 300;

const asHeard = ({ text, speaker }: Utterance) => (speaker?.name ? `${speaker.name}: ${text}` : text);

/** Decides what becomes a turn, and queues it. `#queueTurn` is the pipeline of a turn. */
export class Conversation {
  readonly audioInput: AudioInput;
  readonly speechOutput: SpeechOutput;
  readonly meeting?: Meeting;
  readonly presenter: Presenter;
  readonly callControl: CallControl;
  /** Opens once the client can hear the output. */
  readonly outputConnected: Latch;
  readonly #generationLoop: GenerationLoop;
  readonly #abandonTimer: NodeJS.Timeout;
  readonly #queue: TurnQueue;
  readonly #announcer: Announcer;
  #responses: number;
  #heardAt?: HeardAt;
  #lastReply = '';
  /** The caller's words so far, while the turn is likely to end with them. */
  #likelyEnd?: Utterance;
  /** False once the call is closed, or its time is up. */
  #isListening = true;

  constructor(private readonly session: VoiceSession) {
    const { scope, chatContext, toolRuntime } = session;
    const { providers, settings, config, room, emit } = scope;
    this.outputConnected = new Latch(scope.outputIsConnected);
    this.#queue = new TurnQueue((isBusy) => {
      emit({ kind: 'busy', isBusy });
      // An utterance that interrupts a turn may reach its likely end before that turn has been wound up.
      if (!isBusy) this.#preempt();
    }, scope.onCrash);
    this.speechOutput = new SpeechOutput({
      ...scope,
      tts: providers.tts,
      muted: config.mute_speech ?? false,
      endIdleMs: settings.TTS_END_IDLE_MS,
      echoFilters: () => this.audioInput.echoFilters,
      onStart: (speech) => emit({ kind: 'speechStarted', segments: () => speech.segments() }),
      onEnd: () => emit({ kind: 'speechEnded' }),
    });
    this.audioInput = new AudioInput({
      ...scope,
      emit: (event) => {
        if ('text' in event && event.text) this.callControl.onCallerWords();
        emit(event);
      },
      stt: providers.stt,
      hearing: { ...scope.agentConfig.hearing, isMeeting: () => this.meeting?.isGated ?? false },
      speechOutput: this.speechOutput,
      ownVoice: () => this.speechOutput.ownVoice(this.#queue.running?.response?.isAudible ?? false),
      lastReply: () => this.#lastReply,
      replyMs: () => (providers.chat.usualMs?.() ?? 0) + FIRST_AUDIO_MS,
      nameOf: (label) => this.meeting?.nameOf(label),
      onInterrupted: () => this.#queue.running?.response?.cancel(),
      onSpeechStart: () => providers.chat.warm?.(),
      onTranscript: (text) => {
        this.#abandonTimer.refresh();
        if (text !== this.#likelyEnd?.text) this.#likelyEnd = undefined;
        session.preemptive?.onTranscript(text);
      },
      onLikelyEnd: (utterance) => {
        this.#likelyEnd = utterance;
        this.#preempt();
      },
      onEndOfTurn: (utterances, audio, heardAt) => {
        this.#heardAt = heardAt;
        this.#likelyEnd = undefined;
        this.#onUtterances(utterances, providers.chat.hasVoice ? audio() : undefined);
      },
      onUtteranceLost: (error) => this.#onUtteranceLost(error),
    });
    if (config.ambient_intelligence || room !== undefined) {
      const { sessionId, accountId, user, erasures, historyStore } = scope;
      const meeting = { id: sessionId, account_id: accountId, user_id: user.user_id, erasures, room };
      this.meeting = new Meeting(chatContext, {
        ...scope,
        floor: this.speechOutput.floor,
        store: chatContext.isEphemeral ? undefined : (line) => historyStore.storeLine(meeting, line),
        onAddressed: (input) => this.#queueSpoken(input),
      });
    }
    this.#responses = scope.succession?.numberedFrom ?? 0;
    const connectedBy = performance.now() + OUTPUT_CONNECT_MS;
    this.#announcer = new Announcer({
      chatContext,
      speechOutput: this.speechOutput,
      queue: this.#queue,
      outputConnected: this.outputConnected,
      whenConnected: () =>
        this.outputConnected.within(Math.max(0, Math.round(connectedBy - performance.now()))),
      meeting: this.meeting,
      newResponse: () => this.#newResponse(),
      whenIdle: (signal, begin) => this.#whenIdle(signal, begin),
      emitTurn: (turn, outcome) => this.#emitTurn(turn, outcome),
      onEnded: (response, outcome, isAside) => this.#turnEnded(response, outcome, isAside),
      onReported: (outcome) => this.#suggestAfter(outcome),
    });
    this.#generationLoop = new GenerationLoop(
      chatContext,
      toolRuntime,
      this.#announcer.announce,
      this.#responses,
    );
    this.presenter = new Presenter(chatContext, this.#replyWhenIdle);
    this.callControl = new CallControl({
      config: scope.persona ?? {},
      variables: scope.user.variables,
      chatContext,
      generationLoop: this.#generationLoop,
      elapsedMs: scope.succession?.elapsedMs,
      isResponding: () => !this.#queue.idle.isOpen || this.#announcer.waiting.length > 0,
      mayCallerBeSpeaking: () => !this.speechOutput.floor.isOpen || this.meeting?.settled.isOpen === false,
      isSilenceExpected: () => this.meeting?.isGated === true || this.peopleInRoom === 0,
      say: (line) => this.#announcer.say(line),
      stopListening: () => this.#stopListening(),
      cutReplies: (sparesReports) => this.#cutReplies(sparesReports),
      end: scope.end,
    });
    this.#abandonTimer = setTimeout(() => {
      if (this.#queue.running) this.#abandonTimer.refresh();
      else scope.end('abandoned');
    }, settings.SESSION_ABANDON_MS);
  }

  get hasRoomForTurn(): boolean {
    return this.#queue.turns.length <= MAX_WAITING_TURNS;
  }

  get isListening(): boolean {
    return this.#isListening;
  }

  /** Undefined outside a room. */
  get peopleInRoom(): number | undefined {
    if (this.session.scope.room === undefined) return undefined;
    return this.meeting?.participants.filter(({ identity }) => identity).length;
  }

  /** Returns the next response number. All responses of the call share this counter. */
  nextResponse(): number {
    return ++this.#responses;
  }

  /** Without a `person`, it is the caller's one track. */
  pushAudio(samples: Int16Array, person?: Person): void {
    if (this.#isListening) this.audioInput.pushAudio(samples, person);
  }

  /** Takes a chat message. Like speech in a meeting, it may not be addressed to the agent. */
  chat(text: string, speaker: Person): void {
    if (!this.#isListening) return;
    this.#abandonTimer.refresh();
    this.#heardAt = undefined;
    if (this.meeting?.isGated) this.#onUtterances([{ text, speaker, at: new Date(), isTyped: true }]);
    else if (this.hasRoomForTurn) this.ask({ text }, false, speaker);
  }

  /** Ava says the greeting, and then answers the `prompt` unless the caller has cut in or taken a turn. */
  greet(text: string, tts: TextToSpeech, prompt?: string): void {
    this.#announcer.greet(text, tts, ({ ending }) => {
      const isAlone = !this.#queue.turns.slice(1).some(({ response }) => response);
      if (prompt && ending === 'whole' && isAlone && this.#isListening) this.open(prompt);
    });
  }

  /** Ava speaks first, in answer to this prompt. */
  open(text: string): void {
    const outputConnected = this.outputConnected.within(OUTPUT_CONNECT_MS);
    this.#queueTurn({ text, fromServer: true }, this.#newResponse(), outputConnected);
  }

  /** A typed turn. It interrupts a response that is audible or fully written, and otherwise waits in the queue. */
  ask(input: ResumableInput, cancelled: boolean, speaker?: Person): void {
    if (!this.#isListening) return;
    if (!input.fromServer) this.callControl.onCallerWords();
    if (this.meeting && !input.fromServer) {
      const utterance = { text: input.text, speaker, at: new Date(), isTyped: true };
      if (!input.excluded) this.meeting.record(utterance);
      this.meeting.dropOpenUtterances(speaker);
      input = { ...input, ...this.meeting.inputOf([utterance]) };
    }
    const response = this.#newResponse();
    const previous = this.#queue.running?.response;
    if (cancelled) response.cancel();
    else if (previous?.isAudible || previous?.isWritten) previous.cancel({ reading: true });
    this.#queueTurn(input, response);
  }

  /** Runs a change to the history after the turns that are already queued. */
  afterTurns(run: QueuedTurn['run']): void {
    this.#queue.add({ run });
  }

  /** Answers a prompt of the server's once the conversation is idle. The signal cancels the wait, and the response. */
  readonly #replyWhenIdle = (text: string, signal: AbortSignal): Promise<Outcome> => {
    const response = this.#newResponse();
    const cancel = () => response.cancel();
    const outputConnected = this.outputConnected.within(OUTPUT_CONNECT_MS);
    return new Promise<Outcome>((onOutcome, reject) => {
      this.#whenIdle(signal, () => {
        signal.addEventListener('abort', cancel);
        this.#queueTurn({ text, fromServer: true }, response, outputConnected, onOutcome);
      }).catch(reject);
    }).finally(() => signal.removeEventListener('abort', cancel));
  };

  /** Cancels what is being written and said. A background plan goes on. */
  stop(): void {
    this.presenter.cancelNarration();
    this.#generationLoop.cancelRetries();
    this.#dropUnanswered();
    for (const { response } of this.#queue.turns) response?.cancel();
    this.#announcer.cancelWaiting();
  }

  setMuted(muted: boolean): void {
    this.speechOutput.isMuted = muted;
    if (muted)
      for (const response of [this.#queue.running?.response, ...this.#announcer.waiting]) response?.silence();
  }

  /** Stops all that uses a provider, and resolves once the last turn is remembered. May be called again. */
  async close(): Promise<void> {
    this.#isListening = false;
    this.callControl.close();
    this.session.chatContext.close();
    this.session.toolRuntime.close();
    this.#generationLoop.close();
    this.audioInput.close();
    const turn = this.#queue.running;
    turn?.response?.cancel({ reading: !turn.spoken });
    this.stop();
    clearTimeout(this.#abandonTimer);
    await this.#queue.drained;
    this.#generationLoop.storeUnreported();
  }

  /** Takes no more input. The turns that are queued go on, and no sound can pause them. */
  #stopListening(): void {
    this.#isListening = false;
    this.#dropUnanswered();
    this.audioInput.cutOff();
    this.speechOutput.floor.open();
  }

  /** Forgets what was said and is not yet a turn. */
  #dropUnanswered(): void {
    this.#likelyEnd = undefined;
    this.session.preemptive?.drop();
    this.meeting?.dropOpenUtterances();
  }

  #cutReplies(sparesReports: boolean): void {
    this.presenter.cancelNarration();
    for (const { response, holds } of this.#queue.turns) {
      const held = holds?.();
      if (!held || (held === 'report' && !sparesReports)) response?.cancel();
    }
    if (!sparesReports) this.#announcer.cancelWaiting();
  }

  /**
   * The pipeline of one turn. For speech, `input` is what `AudioInput` made with VAD, STT and end-of-turn detection.
   * The first step runs at once, and the rest when the turn reaches the head of the queue. The first audio waits for
   * `outputConnected`. A caller that continues from the outcome passes `onOutcome`, and no follow-ups are suggested.
   */
  #queueTurn(
    input: ResumableInput,
    response: Response,
    outputConnected?: Promise<unknown>,
    onOutcome?: (outcome: Outcome) => void,
  ): void {
    const { chatContext, videoInput, preemptive, scope } = this.session;
    const { providers, hooks, emit } = scope;
    const isSpoken = response.tentative;

    // 1. Capture the client's context and any still image as they are now.
    const turn = this.#generationLoop.createTurn(input);
    const captureView = videoInput.viewFor(input);
    const metrics = new TurnMetrics(isSpoken ? this.#heardAt : undefined);
    let isTimed = false;
    const emitTiming = () => {
      if (isTimed || input.fromServer || response.id === undefined) return;
      isTimed = true;
      emit({ kind: 'turnTimed', response: response.id, timing: metrics.timing });
    };

    const run = async () => {
      const startedAt = new Date();
      // `onUserTurn` does not see a turn that has been withdrawn.
      const skipsFilter = hooks?.filtersUserTurns && input.isWithdrawn;
      const rejection = hooks?.filtersUserTurns ? await hooks.onUserTurn(input) : undefined;
      const userText = input.fromServer ? '' : input.text;
      if (userText) chatContext.language.observeInput(userText);
      const origin = input.fromServer ? 'server' : isSpoken ? 'speech' : 'text';
      const state: TurnState = {
        origin,
        timing: metrics.timing,
        // A turn that takes up an excluded request becomes excluded itself.
        get input() {
          const { excluded, isWithdrawn, askedBy } = input;
          return { text: rejection || skipsFilter ? '' : userText, excluded, isWithdrawn, askedBy };
        },
      };
      this.#emitTurn(state);

      // 2. Generation: sample the cameras, then run the model and its tools.
      const generate = async (writer: ResponseWriter) => {
        if (rejection) throw rejection;
        const view = (input.view ??= await captureView());
        // A small model may describe an image that it cannot see, so the server says first that it cannot.
        if (providers.chat.isBlind && view.isAskedAbout && view.images.length > 0)
          await writer.write(`${turn.phrases.cannot_see} `);
        return this.#generationLoop.respond(turn, metrics.writer(writer, preemptive));
      };

      // 3. Output: the text streams to the client and through TTS. Playback starts once the caller is silent.
      const voice = this.speechOutput.voice(input.speak, async (signal) => {
        await outputConnected;
        await this.speechOutput.floor.wait(signal);
      });
      const draft = chatContext.draft();
      const storeDraft = (answer: string) => (input.excluded ? undefined : draft.write(userText, answer));
      const outcome = await response.answer(generate, voice && metrics.voice(voice, emitTiming), storeDraft);
      chatContext.language.observeReply(outcome.text);
      emitTiming();
      this.#emitTurn(state, outcome);
      this.#turnEnded(response, outcome);
      onOutcome?.(outcome);

      // 4. History: store what reached the caller. A failed input is dropped, or the model might refuse every later turn too.
      if (input.excluded || (outcome.ending === 'failed' && !outcome.text)) {
        draft.drop();
        return;
      }
      this.meeting?.recordAnswer(withoutExpressions(outcome.text), startedAt);
      chatContext.remember(userText, outcome.text, draft, turn.actions);
      if (!turn.ranInBackground && !turn.endCall && !onOutcome) this.#suggestAfter(outcome);
    };
    const holds = () => (turn.actions.length > 0 || turn.endCall ? 'report' : undefined);
    this.#queue.add({ response, run, holds, spoken: isSpoken ? { input, text: input.text } : undefined });
  }

  /** Calls `begin` at a moment when there is no turn, nobody speaks, and nothing said may still need an answer. */
  async #whenIdle(signal: AbortSignal, begin: () => void): Promise<void> {
    const latches = [this.#queue.idle, this.speechOutput.floor].concat(this.meeting?.settled ?? []);
    while (latches.some(({ isOpen }) => !isOpen)) for (const latch of latches) await latch.wait(signal);
    signal.throwIfAborted();
    begin();
  }

  /** Starts preemptive generation, if the turn would run at once and needs no image. */
  #preempt(): void {
    const { preemptive, videoInput } = this.session;
    const utterance = this.#likelyEnd;
    if (!utterance || this.#queue.running || this.meeting?.isGated || videoInput.mayLook(utterance.text))
      return;
    const input = this.meeting?.inputOf([utterance]) ?? { text: asHeard(utterance) };
    preemptive?.start(
      this.#generationLoop.previewRequest(input, this.speechOutput.speaks ? 'speech' : 'text'),
    );
  }

  #onUtterances(utterances: Utterance[], audio?: Int16Array): void {
    const { meeting } = this;
    for (const utterance of utterances) meeting?.record(utterance);
    const earlier = this.#withdrawUnstarted();
    if (meeting?.isGated) return meeting.consider(utterances, earlier !== undefined);
    const said = meeting?.inputOf(utterances) ?? { text: utterances.map(asHeard).join(' ') };
    if (!earlier) return this.#queueSpoken({ ...said, audio });
    this.#queueSpoken({
      ...said,
      text: `${earlier.text} ${said.text}`,
      audio: earlier.audio && audio && joinSamples([earlier.audio, audio]),
      byGuest: earlier.byGuest === true || said.byGuest,
    });
  }

  /** The caller went on speaking, so a spoken turn whose response has not started is cancelled. Returns its input. */
  #withdrawUnstarted(): UserInput | undefined {
    const { spoken, response } = this.#queue.turns.at(-1) ?? {};
    if (!spoken || spoken.input.excluded || response?.hasBegun) return undefined;
    spoken.input.excluded = spoken.input.isWithdrawn = true;
    response?.cancel();
    return { ...spoken.input, text: spoken.text };
  }

  #queueSpoken(input: UserInput): void {
    if (this.#isListening && this.hasRoomForTurn) this.#queueTurn(input, this.#newResponse(true));
  }

  /** In a meeting the speech was probably not for Ava, and an apology would only interrupt. */
  #onUtteranceLost(error: unknown): void {
    this.#fail('stt', error);
    if (this.meeting?.isGated) return;
    this.callControl.keepCall();
    this.#announcer.apologise();
  }

  #emitTurn(turn: TurnState, outcome?: Outcome): void {
    turn.outcome = outcome;
    this.session.scope.emit({ kind: 'turnChanged', turn });
  }

  #turnEnded({ id }: Response, { text }: Outcome, isAside = false): void {
    if (!isAside) this.#lastReply = withoutExpressions(text) || this.#lastReply;
    if (this.#isListening) this.#abandonTimer.refresh();
    this.session.billing.turnEnded(id);
  }

  #suggestAfter({ text, ending }: Outcome): void {
    const { scope, chatContext } = this.session;
    if (ending !== 'whole' || !text || this.#queue.turns.length > 1 || !this.#isListening) return;
    if (scope.settings.AVA_TURN_SUGGESTIONS) void chatContext.suggest();
  }

  #newResponse(tentative = false): Response {
    const { scope, chatContext } = this.session;
    const context = {
      floor: this.speechOutput.floor,
      isExpressive: scope.agentConfig.providers.voice.expressive,
      phrases: () => chatContext.language.phrases,
      nextId: () => this.nextResponse(),
      emit: scope.emit,
      fail: this.#fail,
    };
    return new Response(context, tentative);
  }

  readonly #fail = (stage: Stage, error: unknown): void => {
    this.session.scope.log.error({ ...loggable(error), stage }, 'A turn failed');
    this.session.scope.emit(failure(stage, error));
  };
}
