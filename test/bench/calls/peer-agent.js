// The peer: a stock agents-js worker, as its guide would have it written. PEER_SETTINGS picks its settings.
import { cli, defineAgent, inference, ServerOptions, voice } from '@livekit/agents';
import * as deepgram from '@livekit/agents-plugin-deepgram';
import * as openai from '@livekit/agents-plugin-openai';
import * as silero from '@livekit/agents-plugin-silero';
import { fileURLToPath } from 'node:url';

const TUNED = {
  // A turn cannot end before the detector's own silence has passed, which is 550 ms by default.
  vad: { minSilenceDuration: 250 },
  endpointing: { minDelay: 250 },
  // A reply that was only paused would come back for a moment whenever the transcript is last to arrive.
  interruption: { minDuration: 200, resumeFalseInterruption: false },
  preemptiveGeneration: { enabled: true, preemptiveTts: true },
};
const SETTINGS = { default: {}, tuned: TUNED, detector: { ...TUNED, usesDetector: true } };
const { vad, interruption, usesDetector, ...turnHandling } = SETTINGS[process.env.PEER_SETTINGS];

export default defineAgent({
  async prewarm(job) {
    // The turn detector is made for the framework's own voice detector, which a session gets if it names none.
    if (!usesDetector) job.userData.vad = await silero.VAD.load(vad);
  },
  async entry(context) {
    const baseURL = process.env.OPENAI_BASE_URL;
    const session = new voice.AgentSession({
      vad: context.proc.userData.vad,
      stt: new deepgram.STT({ baseUrl: process.env.DEEPGRAM_BASE_URL }),
      llm: new openai.LLM({ baseURL }),
      tts: new openai.TTS({ baseURL }),
      // It would ignore callers during its first three seconds of speech, for the sake of echo that these do not have.
      aecWarmupDuration: 0,
      // The OpenAI plugin counts cancelled speech as an error, and the fourth in a row would end the call.
      connOptions: { maxUnrecoverableErrors: Infinity },
      // The other turn detectors and interruption modes can call LiveKit Cloud, as can recording.
      turnHandling: {
        ...turnHandling,
        turnDetection: usesDetector ? new inference.TurnDetector({ version: 'v1-mini' }) : 'vad',
        interruption: { ...interruption, mode: 'vad' },
      },
    });
    const agent = new voice.Agent({ instructions: context.job.metadata });
    await session.start({ agent, room: context.room, record: false });
    await context.connect();
  },
});

cli.runApp(
  new ServerOptions({
    agent: fileURLToPath(import.meta.url),
    agentName: 'peer',
    host: '127.0.0.1',
    port: Number(process.env.PORT),
    // By default it counts the whole machine's CPU, callers and all, and would be given no more calls.
    loadFunc: async () => 0,
    initializeProcessTimeout: 60_000,
  }),
);
