// The ways in. Each gives a line `{ say(samples), hangUp() }`, and calls `onFrame(at, samples, rate)` for audible 10 ms.
import {
  AudioFrame,
  AudioSource,
  AudioStream,
  LocalAudioTrack,
  Room,
  RoomEvent,
  TrackPublishOptions,
  TrackSource,
} from '@livekit/rtc-node';
import { AccessToken, AgentDispatchClient, RoomServiceClient } from 'livekit-server-sdk';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { durationMs, LISTENING_RATE, SPEAKING_RATE, toSamples } from '../../../dist/common/pcm.js';
import { httpUrl, joinRoom } from '../../../dist/common/room.js';
import { AUDIBLE, Caller, CALLER_RATE } from '../../support/caller.js';
import { Microphone } from '../../support/microphone.js';
import { loudness } from '../../support/speech.js';
import { now } from './marks.js';
import { openSession } from './session.js';

const TIMEOUT_MS = 60_000;
const FRAME_MS = 10;

function* framesOf(samples, rate) {
  const size = (rate * FRAME_MS) / 1000;
  for (let at = 0; at < samples.length; at += size) yield samples.slice(at, at + size);
}

/** Plays each chunk as it arrives, or after those before it. It has no jitter buffer. */
function loudspeaker(onFrame) {
  let playedTo = 0;
  return (bytes) => {
    playedTo = Math.max(playedTo, now());
    for (const frame of framesOf(toSamples(bytes), SPEAKING_RATE)) {
      if (loudness(frame) >= AUDIBLE) onFrame(playedTo, frame, SPEAKING_RATE);
      playedTo += durationMs(frame, SPEAKING_RATE);
    }
  };
}

/** A line whose microphone gives `send` 20 ms at a time, until `closed`. */
function withMicrophone(send, closed, hangUp) {
  const microphone = new Microphone({ sendBinary: (_, bytes) => send(bytes), closed });
  return { say: (samples) => microphone.say(samples), hangUp };
}

function overWebRtc(caller, onFrame, hangUp) {
  caller.on('sound', (samples, rate) => onFrame(now(), samples, rate));
  return { say: (samples) => caller.say(samples), hangUp };
}

async function post({ url, token }, path, body) {
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const response = await fetch(url + path, { method: 'POST', headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`Ava refused ${path}: ${await response.text()}`);
  return response.json();
}

const AVA = {
  async webrtc(endpoint, config, onFrame) {
    const client = await openSession(endpoint, config);
    return overWebRtc(await new Caller(client).offer(), onFrame, () => client.close());
  },

  async mic_audio(endpoint, config, onFrame) {
    const client = await openSession(endpoint, { ...config, receive_tts_chunks: true });
    const play = loudspeaker(onFrame);
    client.on('frame', () => {
      const { type, data } = client.frames.pop();
      if (type === 'speech_chunk') play(Buffer.from(data, 'base64'));
    });
    const send = (bytes) => client.sendBinary({ type: 'mic_audio', sampleRate: LISTENING_RATE }, bytes);
    return withMicrophone(send, client.closed, () => client.close());
  },

  async rtvi(endpoint, config, onFrame) {
    // It loads the test runner, which the other ways can do without.
    const { overSocket } = await import('../../support/rtvi-peer.js');
    const peer = await overSocket(await post(endpoint, '/start', { body: config }));
    const play = loudspeaker(onFrame);
    peer.socket.on('message', () => peer.audio.splice(0).forEach(({ audio }) => play(audio)));
    peer.send('client-ready', { version: '2.3.0' });
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    while (peer.all('bot-ready').length === 0) await sleep(FRAME_MS, undefined, { signal });
    const send = (audio) => peer.sendFrame({ audio: { audio, sampleRate: LISTENING_RATE, numChannels: 1 } });
    return withMicrophone(send, peer.closed, () => peer.socket.close());
  },

  async room(endpoint, config, onFrame) {
    const { url, token } = await post(endpoint, '/api/rooms', { identity: 'caller', config });
    const room = new Room();
    room.on(RoomEvent.TrackSubscribed, async (track) => {
      for await (const { data } of new AudioStream(track, { sampleRate: CALLER_RATE }))
        if (loudness(data) >= AUDIBLE) onFrame(now(), data, CALLER_RATE);
    });
    await room.connect(url, token);
    // Without a queue, a frame goes to the encoder as it is captured.
    const source = new AudioSource(LISTENING_RATE, 1, 0);
    const publication = await room.localParticipant.publishTrack(
      LocalAudioTrack.createAudioTrack('microphone', source),
      new TrackPublishOptions({ source: TrackSource.SOURCE_MICROPHONE }),
    );
    await publication.waitForSubscription();
    function send(bytes) {
      for (const frame of framesOf(toSamples(bytes), LISTENING_RATE))
        void source.captureFrame(new AudioFrame(frame, LISTENING_RATE, 1, frame.length));
    }
    return withMicrophone(send, once(room, RoomEvent.Disconnected), () => room.disconnect());
  },
};

/**
 * The steps of Ava's bridge: make the room, dispatch, join to see the agent's track, and only then post the offer.
 * The peer publishes nothing until it has someone to listen to, so the watcher joins under the caller's identity.
 */
async function callPeer({ endpoint: { url, key, secret }, prompt, onFrame }) {
  const name = randomUUID();
  const rooms = new RoomServiceClient(url, key, secret);
  const grant = new AccessToken(key, secret, { identity: 'caller' });
  grant.addGrant({ room: name, roomJoin: true });
  const token = await grant.toJwt();

  await rooms.createRoom({ name });
  await new AgentDispatchClient(url, key, secret).createDispatch(name, 'peer', { metadata: prompt });
  const room = await joinRoom(url, token);
  const findAgent = () => [...room.remoteParticipants.values()].find((one) => one.trackPublications.size);
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  while (!findAgent()) await once(room, RoomEvent.TrackPublished, { signal });
  const { identity, trackPublications } = findAgent();
  const tracks = { [identity]: [...trackPublications.values()].map((track) => track.name) };

  async function post({ sdp }) {
    const response = await fetch(`${httpUrl(url)}/whip/v1`, {
      method: 'POST',
      headers: {
        authorization: `Bearer ${token}`,
        'content-type': 'application/sdp',
        'x-livekit-clientinfo': JSON.stringify({ subscribedParticipantTrackNames: tracks }),
      },
      body: sdp,
      signal,
    });
    if (!response.ok) throw new Error(`WHIP refused the offer: ${await response.text()}`);
    return { answer: { type: 'answer', sdp: await response.text() } };
  }
  let answered;
  const caller = new Caller({
    send: ({ offer }) => offer && (answered = post(offer)),
    next: () => answered,
    closed: new Promise(() => {}),
  });
  await caller.offer();
  void room.disconnect();
  return overWebRtc(caller, onFrame, () => rooms.deleteRoom(name).finally(() => caller.close()));
}

/** The rate of the samples that a line takes. */
export const rateOf = (way) => (way === 'webrtc' ? CALLER_RATE : LISTENING_RATE);

/** `way` and `config` apply to Ava alone. */
export function call({ endpoint, way, config, prompt, onFrame }) {
  if (endpoint.kind === 'peer') return callPeer({ endpoint, prompt, onFrame });
  return AVA[way](endpoint, { ...config, system_prompt: prompt }, onFrame);
}
