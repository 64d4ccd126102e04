import { decodeFrame, type Decoded } from '../../../common/ava/decode.js';
import { Inbox } from '../../../common/ava/inbox.js';
import { FrameRefusal } from '../../../common/ava/refusal.js';
import { toBytes } from '../../../common/pcm.js';
import { FRAME_ROWS, isConnectionFrame, permittedPart } from '../../../protocol/ava/client-frames.js';
import type { AgentFrame, ClientFrame } from '../../../protocol/ava/client-frames.js';
import type { ServerFrame } from '../../../protocol/ava/server-frames.js';
import { END_REASONS, type EndReason } from '../../../protocol/end-reasons.js';
import type { Command } from '../../../protocol/link.js';
import type { ClientState } from '../../../protocol/session-commands.js';
import type { Person } from '../../input/user-input.js';
import type { Audience, SessionEvent } from '../../session/events.js';
import type { VoiceSession } from '../../session/voice-session.js';
import { UNANNOUNCED } from '../adapter.js';
import type { CallContext, Channel, Inbound, Payload, ProtocolAdapter, Refusal } from '../adapter.js';
import { framesFor, personaFrames } from './frames.js';

/** These do not wait for a stream that is still coming in. */
const URGENT = new Set<ClientFrame['type']>(['stop_speech', 'interrupt_operation']);

/** Someone who sends frames in a room. `queue` keeps their packets in order behind their streams. */
interface Sender {
  person: Person;
  inbox: Inbox;
  queue: Promise<void>;
  openStreams: number;
}

/** The AvA protocol, through a bridge or on a room's `ava` topic. */
export class AvaAdapter implements ProtocolAdapter {
  readonly #senders = new Map<Person, Sender>();
  readonly #replayLog = new ReplayLog();
  #call!: CallContext;
  #session!: VoiceSession;
  #runCommand!: ReturnType<typeof commandRunner>;
  #isReplaying = false;
  #isClosed = false;

  constructor(private readonly channel: Channel) {}

  start(call: CallContext): void {
    const { room, output } = this.channel;
    const sendsChunks = !room && call.resolved.config.receive_tts_chunks === true;
    const sendChunk = (samples: Int16Array) =>
      this.#send({ type: 'speech_chunk', encoding: 'base64', data: toBytes(samples).toString('base64') });
    this.#call = call;
    this.#session = call.openSession({
      output: sendsChunks ? { write: sendChunk } : output,
      outputIsConnected: sendsChunks,
      looksWhenAsked: room !== undefined,
      room: room?.name,
      hasHost: room?.hasHost,
    });
    this.#runCommand = commandRunner(this.#session, (frame, to) => this.#send(frame, to));
    if (!room) for (const frame of personaFrames(call.resolved)) this.#send(frame);
    this.#session.start();
    // The previous agent acknowledged these settings, so nothing is sent for them again.
    this.#isReplaying = true;
    for (const command of call.succession?.settings ?? []) this.#handle(command);
    this.#isReplaying = false;
  }

  receive(message: Inbound): void {
    switch (message.kind) {
      case 'command':
        return this.#handle(message.command);
      case 'ava':
        return this.#receivePayload(this.#senderFor(message.from), message.payload);
      case 'refusal':
        return this.#send(message.refusal.frame, message.from);
      case 'audio':
        if (message.source === 'track' || this.#session.admitInput())
          this.#session.pushAudio(message.samples, message.from);
        return;
      case 'outputConnected':
        return this.#session.connectOutput();
      case 'joined':
        if (message.person.isHost) this.#greetHost();
        return this.#session.addParticipant(message.person);
      case 'left':
        this.#dropSender(message.person);
        return this.#session.removeParticipant(message.person);
    }
  }

  onEvent(event: SessionEvent): void {
    for (const frame of framesFor(event, this.#call.resolved)) this.#send(frame, event.audience);
  }

  close(): void {
    this.#isClosed = true;
    for (const person of this.#senders.keys()) this.#dropSender(person);
  }

  onClosed(reason: EndReason, refusal?: Refusal): void {
    const { room } = this.channel;
    if (!room) return;
    if (refusal && !room.hasHost)
      return this.#send({ type: 'session-error', message: 'Ava cannot join this room.' }, 'everyone');
    for (const frame of refusal?.frames ?? []) this.#send(frame);
    const { frame, isInterruption } = END_REASONS[reason];
    // A host who is told to reconnect might leave a meeting that another agent is about to take over.
    if (frame && !(isInterruption && room.isLeased)) this.#send(frame);
  }

  #handle(command: Command, from?: Person): void {
    this.#runCommand(command, from);
    const { succession } = this.#call;
    if (!succession) return;
    if (command.kind === 'frame') this.#replayLog.add(command.frame, this.#session.clientState);
    if (!this.#isReplaying) succession.keepSettings(this.#replayLog.commands(this.#session.clientState));
  }

  #greetHost(): void {
    const { resolved, badSettings = [] } = this.#call;
    const clientId = this.channel.sessionId;
    this.#send({ type: 'session-created', clientId, auth: true, message: 'Session created.' });
    for (const frame of personaFrames(resolved)) this.#send(frame);
    for (const { frame } of badSettings.splice(0)) this.#send(frame);
  }

  #senderFor(person: Person): Sender {
    const send = (command: Command) => {
      try {
        if (!this.#isClosed) this.#handle(command, person);
      } catch (error) {
        this.#call.crash(error);
      }
    };
    const refuse = (error: unknown) => this.#refuse(error, person);
    const sender = this.#senders.get(person) ?? {
      person,
      inbox: new Inbox({ send, sendUrgent: send, refuse, isWidget: this.#call.resolved.client.widget }),
      queue: Promise.resolve(),
      openStreams: 0,
    };
    this.#senders.set(person, sender);
    return sender;
  }

  /** Frames that have arrived in full are still passed on, unless they wait behind an image. */
  #dropSender(person: Person): void {
    const sender = this.#senders.get(person);
    if (sender) this.#enqueue(sender, () => sender.inbox.close());
    this.#senders.delete(person);
  }

  #enqueue(sender: Sender, action: () => Promise<void> | void): void {
    sender.queue = sender.queue.then(action).catch((error: unknown) => this.#refuse(error, sender.person));
  }

  #receivePayload(sender: Sender, payload: Payload): void {
    if (payload instanceof Promise) {
      sender.openStreams++;
      return this.#enqueue(sender, async () => {
        const bytes = await payload;
        sender.openStreams--;
        if (bytes) this.#receiveFrame(sender, decode(bytes));
      });
    }
    try {
      const decoded = decode(payload);
      // An urgent frame runs now and again in queue order, to cancel any turn that the open stream carries.
      if (sender.openStreams > 0 && URGENT.has(decoded.frame.type)) this.#receiveFrame(sender, decoded);
      this.#enqueue(sender, () => this.#receiveFrame(sender, decoded));
    } catch (error) {
      this.#refuse(error, sender.person);
    }
  }

  /** Does for a room what a bridge does for a socket: checks the sender's rights, and answers connection frames. */
  #receiveFrame({ person, inbox }: Sender, { frame: sent, toggles, refusals }: Decoded): void {
    const frame = person.isHost ? sent : permittedPart(sent, 'guest');
    if (!frame) {
      const hint = person === UNANNOUNCED ? ' A host must wait for session-created.' : '';
      throw new FrameRefusal('host_only', `Only the room's host may send ${sent.type}.${hint}`);
    }
    if (person.isHost) {
      if (toggles instanceof FrameRefusal) this.#refuse(toggles, person);
      else if (JSON.stringify(toggles) !== '{}') inbox.toggle(toggles);
    }
    for (const refusal of refusals) this.#refuse(refusal, person);
    if (!isConnectionFrame(frame)) return inbox.pass(frame);
    if (frame.type === 'manual_disconnect') return this.#call.end('dismissed');
    if (frame.type === 'ping')
      return this.#send({ type: 'pong', client_ts: frame.client_ts ?? null, server_ts: Date.now() }, person);
    if (frame.type === 'initial_config')
      throw new FrameRefusal('out_of_turn', 'In a room, the settings come with the dispatch.');
    throw new FrameRefusal('out_of_turn', `${frame.type} has no use in a room: publish a microphone track.`);
  }

  #refuse(error: unknown, person: Person): void {
    if (error instanceof FrameRefusal) this.#send(error.frame, person);
    else this.#call.crash(error);
  }

  #send(frame: ServerFrame, audience: Audience = 'host'): void {
    if (!this.#isReplaying) this.channel.send({ kind: 'frame', frame }, audience);
  }
}

/** A packet does not say whether it is text. JSON may span lines, so it is tried before a line followed by bytes. */
function decode(bytes: Buffer): Decoded {
  try {
    return decodeFrame(bytes, false);
  } catch (error) {
    if (error instanceof FrameRefusal && error.code === 'bad_frame') return decodeFrame(bytes, true);
    throw error;
  }
}

/** Returns a function that gives a session the commands of an `Inbox`, each frame as its row in `FRAME_ROWS` says. */
export function commandRunner(session: VoiceSession, reply: (frame: ServerFrame, to?: Person) => void) {
  /** For each sender, the serial of the last frame that their latest stop overtook. */
  const stoppedThrough = new WeakMap<object, number>();
  return (command: Command, from?: Person): void => {
    switch (command.kind) {
      case 'frame': {
        const row = FRAME_ROWS[command.frame.type];
        if (!row.afterBlock && !session.admitInput()) return;
        const isOvertaken = command.serial <= (stoppedThrough.get(from ?? session) ?? 0);
        return row.handle(command.frame, { session, from, isOvertaken, reply: (sent) => reply(sent, from) });
      }
      case 'toggles':
        return session.setToggles(command.toggles);
      case 'image':
        return session.pushImage(command, from);
      case 'stop':
        stoppedThrough.set(from ?? session, command.through);
        return session.interrupt();
    }
  };
}

function slotOf(frame: AgentFrame, state: ClientState): string | undefined {
  const { replay } = FRAME_ROWS[frame.type];
  return replay && 'slot' in replay ? replay.slot(frame, state) : undefined;
}

/** A call's settings, as the commands that would bring a new agent to them. */
export class ReplayLog {
  readonly #latest = new Map<string, AgentFrame>();

  add(frame: AgentFrame, state: ClientState): void {
    const slot = slotOf(frame, state);
    if (slot === undefined) return;
    this.#latest.delete(slot);
    this.#latest.set(slot, frame);
  }

  commands(state: ClientState): Command[] {
    for (const [slot, frame] of this.#latest) if (slotOf(frame, state) !== slot) this.#latest.delete(slot);
    const rebuilt = Object.values(FRAME_ROWS).flatMap((row) =>
      row.handledBy === 'session' && row.replay && 'rebuild' in row.replay
        ? (row.replay.rebuild(state) as AgentFrame)
        : [],
    );
    const toggles = { plugin_search: state.pluginSearch, multi_response: state.multiResponse };
    const frames = [...rebuilt, ...this.#latest.values()];
    return [
      { kind: 'toggles', toggles },
      ...frames.map((frame): Command => ({ kind: 'frame', serial: 1, frame })),
    ];
  }
}
