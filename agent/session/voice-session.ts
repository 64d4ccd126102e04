import type { BlockReason } from '../../common/billing.js';
import type { Logger } from '../../common/log.js';
import { clip } from '../../common/text.js';
import type { UserDetails } from '../../protocol/ava/context.js';
import type { Toggles } from '../../protocol/ava/tools.js';
import type { Feature } from '../../protocol/billing.js';
import type { HangUpReason } from '../../protocol/end-reasons.js';
import type { ImageCommand } from '../../protocol/link.js';
import type {
  ClientState,
  ParticipantChange,
  SessionCommands,
  TextTurn,
} from '../../protocol/session-commands.js';
import { SessionBilling } from '../billing/session-billing.js';
import { GreetingCache } from '../features/call-control/greeting-cache.js';
import type { RoomCameras } from '../features/vision/room-cameras.js';
import { VideoInput } from '../features/vision/video-input.js';
import { ChatContext } from '../generation/chat-context.js';
import { PreemptiveGeneration } from '../generation/preemptive-generation.js';
import { hasLocation, withDetails, withInstruction, type ClientContext } from '../input/client-context.js';
import type { Person } from '../input/user-input.js';
import type { AudioOutput } from '../output/speech-output.js';
import { instrument, observeWith, type ProviderObserver } from '../providers/instrumentation.js';
import type { Providers, TextToSpeech } from '../providers/types.js';
import { ToolRuntime, type Handover } from '../tools/tool-runtime.js';
import { describeSettings, type ResolvedSession, type WorkerServices } from './config.js';
import { Conversation, MAX_WAITING_TURNS } from './conversation.js';
import {
  describeFailure,
  PUBLIC_EVENTS,
  type BillingBlock,
  type SessionEvent,
  type UnaddressedEvent,
} from './events.js';
import type { SessionHooks } from './hooks.js';

const MAX_WARNINGS = 10;
const BLOCK_REMINDER_MS = 5000;
const ONLY_AN_IMAGE = '(An image, without words.)';
const WELCOME_BACK =
  'The user has just come back. Greet them briefly, by name if you know it, and mention something from ' +
  'your earlier conversations, in the language that they spoke then.';

/** How a session is wired to its client's audio and video. */
export interface SessionMedia {
  output: AudioOutput;
  /** Whether the client hears the output from the start, and not only after `connectOutput`. */
  outputIsConnected: boolean;
  /** Whether cameras are sampled, outside a video chat, for a turn that is about seeing. */
  looksWhenAsked: boolean;
  /** The name of a room that several people may join, which makes the session a meeting. */
  room?: string;
  /** Whether that room has a host. Without one, everyone is a guest. */
  hasHost?: boolean;
  /** Sees the providers' requests as turns make them, so not those of a preemptive generation that was discarded. */
  observer?: ProviderObserver;
}

/** Set in a room where one agent may replace another. */
export interface Succession {
  handover: Handover;
  /** Above every response and plan number that an earlier agent has used. */
  numberedFrom: number;
  /** The conversation is under way, so it needs no opening turn. */
  isResumed: boolean;
  /** How long the call has lasted, over all its agents. The first agent's first use starts the count. */
  elapsedMs: () => number;
}

interface VoiceSessionOptions extends SessionMedia {
  sessionId: string;
  cameras?: RoomCameras;
  hooks?: SessionHooks;
  succession?: Succession;
  /** Sees every request that is metered. */
  onRequest?: ProviderObserver;
  onCallerAudio?: (samples: Int16Array, from?: Person) => void;
  log: Logger;
  emit: (event: SessionEvent) => void;
  end: (reason: 'abandoned' | 'blocked' | HangUpReason) => void;
  onCrash: (error: unknown) => void;
}

/**
 * One call's conversation, chat context, tools and billing, in no protocol's terms. Its methods are the commands,
 * and `emit` gets the events. Every protocol goes through it, so none can go unmetered.
 */
export class VoiceSession implements SessionCommands {
  /** What the session's parts share. */
  readonly scope;
  readonly billing: SessionBilling;
  readonly chatContext: ChatContext;
  readonly toolRuntime: ToolRuntime;
  readonly videoInput: VideoInput;
  readonly preemptive?: PreemptiveGeneration;
  readonly #conversation: Conversation;
  /** Set if the persona has a greeting. */
  readonly #greetingTts?: TextToSpeech;
  readonly #ending = new AbortController();
  /** The latest warnings, for a debug log that is turned on later. */
  #warnings: string[] = [];
  #isDebugLogOn = false;
  #block?: BillingBlock;
  #blockReportedAt = -Infinity;

  constructor(
    resolved: ResolvedSession,
    services: WorkerServices,
    private readonly options: VoiceSessionOptions,
  ) {
    const { accountId, user, config, client, persona, agentConfig } = resolved;
    const { sessionId, room, observer, hooks } = options;
    const { settings, providerRegistry } = services;
    const emit = (event: UnaddressedEvent) => this.#emit(event);
    this.billing = new SessionBilling(services.wallets, settings, {
      ...resolved,
      sessionId,
      source: client.source,
      features: billable(resolved, config.session_features),
      selfHosted: providerRegistry.selfHosted,
      onReceipt: config.turn_metrics ? (receipt) => emit({ kind: 'turnBilled', receipt }) : undefined,
      onLowBalance: (balanceUsd) => emit({ kind: 'lowBalance', balanceUsd }),
      onBlocked: (reason, balanceUsd) => this.#onBlocked(reason, balanceUsd),
    });

    // Each track in a room is one person's, so speaker labels would only add cost.
    const stt = { ...agentConfig.providers.stt, ...(room !== undefined && { diarize: false }) };
    const cache = persona?.greeting
      ? new GreetingCache(providerRegistry, accountId, agentConfig.providers)
      : undefined;
    const metered = providerRegistry.choose(
      { ...agentConfig.providers, stt },
      {
        signal: this.#ending.signal,
        note: (message) => {
          cache?.onProviderNote();
          this.#warn(message);
        },
        observer: observeWith(this.billing.observer, options.onRequest, cache?.observer),
      },
    );
    const hooked = (inner: Providers) => hooks?.wrap(inner) ?? inner;
    const observed = (inner: Providers) => (observer ? instrument(inner, observer) : inner);
    this.#greetingTts = cache && observed(hooked({ ...metered, tts: cache.wrap(metered.tts) })).tts;
    const preemptive = new PreemptiveGeneration(hooked(metered));
    // `onUserTurn` sees only finished turns, so a preemptive request would reach the model without it.
    if (settings.AVA_SPECULATION && !hooks?.filtersUserTurns) this.preemptive = preemptive;
    const providers = observed(preemptive.providers);
    providers.chat.warm?.();

    const speaks = config.modalities?.includes('audio') ?? true;
    this.scope = { ...services, ...resolved, ...options, providers, speaks, emit };
    this.videoInput = new VideoInput(options.cameras, options.looksWhenAsked ? 'when asked' : 'off');
    this.chatContext = new ChatContext(this.scope);
    if (speaks && !providers.chat.hasVoice)
      this.chatContext.promptSections.push(() => ({ rules: [providers.tts.directions ?? ''] }));
    this.toolRuntime = new ToolRuntime({
      ...this.scope,
      handover: options.succession?.handover,
      chatContext: this.chatContext,
      serverTools: hooks?.tools,
      toolTimeoutMs: settings.TOOL_TIMEOUT_MS,
      warn: this.#warn,
      onAction: (action) => emit({ kind: 'actionChanged', action }),
      onRefusal: (refused) => emit({ kind: 'toolCallRefused', ...refused }),
      plugins: {
        accountId,
        runsOnDevice: client.runsPlugins,
        systems: client.systems,
        only: persona?.plugins,
        isVisitor: client.widget,
        context: {
          session_id: sessionId,
          account_id: accountId,
          persona_id: persona?.id,
          user_id: user.user_id,
          metadata: user.metadata,
        },
      },
      // A guest who is alone in a room without a host ends nobody else's call.
      mayEndCall: ({ byGuest }) => !byGuest || (!options.hasHost && this.#conversation.peopleInRoom === 1),
      resume: (input) => this.#conversation.ask(input, false),
    });
    this.#conversation = new Conversation(this);
  }

  get clientState(): ClientState {
    const { clientContext } = this.chatContext;
    return {
      ...clientContext,
      instructions: clientContext.instructions,
      hasLocation: hasLocation(clientContext),
      isMuted: this.#conversation.speechOutput.isMuted,
    };
  }

  get hasRoomForTurn(): boolean {
    return this.#conversation.hasRoomForTurn;
  }

  /** Applies the client's initial settings, and begins the opening turn if there is one. */
  start(): void {
    const { config, client, restored } = this.scope;
    const { chat_history: earlierChat, notification_context: tapped } = config;
    this.#updateClient({ earlierChat, notification: tapped?.assistant_message && JSON.stringify(tapped) });
    this.setToggles({ plugin_search: client.pluginSearch, multi_response: client.multiResponse });
    this.setContext(config.additional_current_context ?? '');
    this.updateUserDetails(config.user_details ?? {});
    const isResumed = this.options.succession?.isResumed;
    const isReturning = !isResumed && restored.length > 0;
    const startPrompt = (!isReturning && config.start_prompt) || undefined;
    const { greeting } = this.#conversation.callControl;
    if (!isResumed) {
      if (greeting && this.#greetingTts) this.#conversation.greet(greeting, this.#greetingTts, startPrompt);
      else if (isReturning) this.#conversation.open(WELCOME_BACK);
      else if (startPrompt) this.#conversation.open(startPrompt);
    }
    this.#updateClient({ startPrompt });
  }

  /** The client can now hear the output. */
  connectOutput(): void {
    this.#conversation.outputConnected.open();
  }

  /** False once billing has blocked the session, in which case the client is reminded. */
  admitInput(): boolean {
    if (this.#block && performance.now() - this.#blockReportedAt >= BLOCK_REMINDER_MS) {
      this.#blockReportedAt = performance.now();
      this.#emit({ kind: 'blocked', ...this.#block });
    }
    return !this.#block;
  }

  admitTurn(from?: Person): boolean {
    if (!this.hasRoomForTurn) this.#emit({ kind: 'turnRefused', limit: MAX_WAITING_TURNS }, from);
    return this.hasRoomForTurn;
  }

  /** Without `from`, it is the caller's one track. */
  pushAudio(samples: Int16Array, from?: Person): void {
    this.options.onCallerAudio?.(samples, from);
    this.#conversation.pushAudio(samples, from);
  }

  pushImage({ jpeg, source, callId }: Omit<ImageCommand, 'kind'>, from?: Person): void {
    if (!this.admitInput()) return;
    this.videoInput.show(jpeg, source === 'snapshot');
    // The frames of a video chat are no evidence that a photo was taken.
    const isVideoFrame = source === 'snapshot' && this.videoInput.mode === 'on' && !callId;
    if (jpeg && !isVideoFrame && from?.isHost !== false) this.toolRuntime.receiveArtifact(source, callId);
  }

  sendText({ text, speak, excluded, isCancelled = false }: TextTurn, from?: Person): void {
    if (this.admitInput() && this.admitTurn(from))
      this.#conversation.ask({ text: text || ONLY_AN_IMAGE, speak, excluded }, isCancelled, from);
  }

  /** A line in a room's chat. Like speech in a meeting, it may not be meant for the agent. */
  sendChat(text: string, from: Person): void {
    this.#conversation.chat(text, from);
  }

  /** Adds the user's words to the history without answering them. */
  appendText(text: string): void {
    this.#conversation.callControl.onCallerWords();
    this.#conversation.afterTurns(async () => {
      const input = { text };
      const rejection = await this.options.hooks?.onUserTurn(input);
      if (!rejection) this.chatContext.remember(input.text, '');
    });
  }

  /** The caller is entering a turn, as on a keypad, so they are not silent and are not hung up on. */
  keepCall(): void {
    if (this.#conversation.isListening) this.#conversation.callControl.keepCall();
  }

  /** Cancels what is being generated and spoken, but not the last words of a call whose time is up. */
  interrupt(): void {
    if (this.#conversation.isListening) this.#conversation.stop();
  }

  clearHistory(): void {
    if (!this.admitTurn()) return;
    this.videoInput.forget();
    this.#updateClient({ earlierChat: undefined, notification: undefined, startPrompt: undefined });
    this.#conversation.afterTurns(() => {
      if (this.toolRuntime.closing.aborted) return;
      this.chatContext.forget();
      this.toolRuntime.forget();
    });
  }

  submitToolResult(callId: string, result: unknown): boolean {
    return this.toolRuntime.receiveResult(callId, result);
  }

  /** Runs one of the server's tools for the client, with no model request. */
  invokeTool(name: string, args: unknown): ReturnType<ToolRuntime['invoke']> {
    return this.toolRuntime.invoke(name, JSON.stringify(args));
  }

  enablePlugin(id: string): void {
    if (this.admitTurn()) this.toolRuntime.enablePlugin(id);
  }

  refreshPlugins(ids?: string[]): void {
    this.toolRuntime.refreshPlugins(ids);
  }

  setToggles({ plugin_search, multi_response }: Toggles): void {
    const { pluginSearch, multiResponse } = this.chatContext.clientContext;
    this.#updateClient({
      pluginSearch: plugin_search ?? pluginSearch,
      multiResponse: multi_response ?? multiResponse,
    });
  }

  setContext(text: string): void {
    const whole = text.trim();
    const context = clip(whole, this.scope.settings.MAX_ADDITIONAL_CURRENT_CONTEXT_CHARS);
    this.#updateClient({ context });
    if (context === whole) return;
    const lengths = { originalLength: whole.length, cappedLength: context.length };
    const event = 'additional_current_context_truncated';
    this.options.log.warn(lengths, event);
    this.#emit({ kind: 'note', level: 'warn', message: `${event} ${JSON.stringify(lengths)}` });
  }

  updateUserDetails(patch: UserDetails): boolean {
    const updated = withDetails(this.chatContext.clientContext, patch);
    if (updated) this.#updateClient(updated);
    else this.#emit({ kind: 'detailsRefused' });
    return updated !== undefined;
  }

  addInstructions(text: string): void {
    this.videoInput.mode = 'on';
    this.#updateClient(withInstruction(this.chatContext.clientContext, text));
  }

  setLanguage(tag: string): void {
    this.#conversation.audioInput.setLanguage(tag);
    this.chatContext.language.recognise(tag);
  }

  setMuted(isMuted: boolean): void {
    this.#conversation.setMuted(isMuted);
  }

  setBilledFeatures(features: Feature[]): void {
    this.billing.setFeatures(billable(this.scope, features));
  }

  /** `note` events are emitted only while it is on. The first ones give the settings and the warnings so far. */
  setDebugLog(isOn: boolean): void {
    this.#isDebugLogOn = isOn;
    this.#emit({ kind: 'note', level: 'info', message: describeSettings(this.scope) });
    for (const message of this.#warnings) this.#emit({ kind: 'note', level: 'warn', message });
  }

  startVideoChat(videoPrompt?: string): void {
    this.videoInput.mode = 'on';
    this.#updateClient({ videoPrompt });
  }

  endVideoChat(): void {
    this.videoInput.mode = 'off';
    this.#updateClient({ videoPrompt: undefined });
    this.videoInput.forget();
  }

  addParticipant({ identity, name }: Person): void {
    this.#conversation.audioInput.addParticipant(identity);
    this.#conversation.meeting?.join({ identity, name });
  }

  removeParticipant({ identity }: Person): void {
    this.#conversation.audioInput.removeParticipant(identity);
    this.#conversation.meeting?.leave({ identity });
  }

  updateParticipants({ action, participant, participants = [], speakerId }: ParticipantChange): void {
    const { meeting } = this.#conversation;
    if (action === 'sync') meeting?.sync(participants);
    else if (action === 'leave')
      meeting?.leave({ ...participant, speakerId: speakerId ?? participant?.speakerId });
    else if (participant) meeting?.join(participant);
  }

  setSpeaker(speaker?: { name: string; identity?: string }): void {
    this.#conversation.audioInput.hint(speaker);
  }

  present(step: 'start' | 'ready' | 'update' | 'end', fields: Record<string, unknown> = {}): void {
    if (this.#conversation.isListening) this.#conversation.presenter.update(step, fields);
  }

  composeDashboard(weather?: string): void {
    void this.chatContext.composeDashboard(weather);
  }

  async close(): Promise<void> {
    await this.#conversation.close();
    this.#ending.abort();
    this.billing.close();
  }

  /** Logs a warning, and keeps it for the debug log. */
  readonly #warn = (message: string): void => {
    this.options.log.warn(message);
    this.#warnings = [...this.#warnings.slice(-MAX_WARNINGS), message];
    this.#emit({ kind: 'note', level: 'warn', message });
  };

  #emit(event: UnaddressedEvent, to?: Person): void {
    if (event.kind === 'note' && !this.#isDebugLogOn) return;
    this.options.emit({ ...event, audience: to ?? (PUBLIC_EVENTS.has(event.kind) ? 'everyone' : 'host') });
    if (event.kind === 'turnTimed') {
      // A turn's latency is the time to its first audio, or to its first token if it is not spoken.
      const { firstAudioMs, firstTokenMs } = event.timing;
      const stage = firstAudioMs === undefined ? 'llm' : 'tts';
      this.scope.metrics.add({ kind: 'turn', stage, ms: firstAudioMs ?? firstTokenMs });
    }
    if (event.kind === 'responseEnded') void this.toolRuntime.record();
    if (event.kind === 'failure')
      this.#emit({ kind: 'note', level: 'error', message: describeFailure(event) });
  }

  #onBlocked(reason: BlockReason, balanceUsd: number): void {
    const { log, end, onCrash } = this.options;
    const { clientContext, language } = this.chatContext;
    log.info({ reason }, 'Billing stopped the call');
    const block = (this.#block = { reason, balanceUsd, phrases: language.phrases });
    this.admitInput();
    this.#conversation.close().catch(onCrash);
    const hasCreditsTag = clientContext.actionTags.has('open_credits');
    const response = this.#conversation.nextResponse();
    this.#emit({ kind: 'blockExplained', ...block, hasCreditsTag, response });
    setTimeout(() => end('blocked'), this.scope.settings.BILLING_BLOCK_CLOSE_MS).unref();
  }

  #updateClient(changes: Partial<ClientContext>): void {
    this.chatContext.clientContext = { ...this.chatContext.clientContext, ...changes };
  }
}

function billable({ features }: ResolvedSession, declared: Feature[] = []): Feature[] {
  return declared.filter((feature) => features.includes(feature));
}
