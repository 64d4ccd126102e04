// The servers under comparison. Each starts afresh on the stack's LiveKit server and stand-ins.
import { fileURLToPath } from 'node:url';
import { spawnChild } from '../../../dist/cli/child.js';
import { freePort, machineEnv } from '../../support/ava-process.js';

const PEER_AGENT = fileURLToPath(new URL('peer-agent.js', import.meta.url));

async function startAva(stack, env) {
  const bridge = await stack.startBridge();
  const worker = await stack.startWorker(env);
  return {
    endpoint: { kind: 'ava', url: stack.url, token: stack.account.token },
    pids: [bridge.child.pid, worker.child.pid],
    output: () => bridge.output() + worker.output(),
    async stop() {
      await worker.stop();
      await bridge.stop();
    },
  };
}

async function startPeer(stack, settings) {
  const shared = Object.entries(stack.env).filter(([name]) => /^(LIVEKIT|DEEPGRAM|OPENAI)_/.test(name));
  const env = {
    ...machineEnv,
    ...Object.fromEntries(shared),
    PEER_SETTINGS: settings,
    PORT: `${await freePort()}`,
    LIVEKIT_INFERENCE_URL: `http://127.0.0.1:${await freePort()}`,
  };
  const child = spawnChild(process.execPath, [PEER_AGENT, 'start'], {
    env,
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  let output = '';
  await new Promise((resolve, reject) => {
    for (const stream of [child.process.stdout, child.process.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => {
        output += text;
        if (text.includes('registered worker')) resolve();
      });
    }
    void child.ended.then((how) => reject(new Error(`The peer ended with ${how}:\n${output}`)));
  });
  return {
    endpoint: {
      kind: 'peer',
      url: env.LIVEKIT_URL,
      key: env.LIVEKIT_API_KEY,
      secret: env.LIVEKIT_API_SECRET,
    },
    pids: [child.process.pid],
    output: () => output,
    stop: () => child.stop(1000),
  };
}

export const SYSTEMS = {
  ava: { title: 'Ava', start: startAva },
  tuned: { title: 'Peer, tuned', start: (stack) => startPeer(stack, 'tuned') },
  default: { title: 'Peer, default', start: (stack) => startPeer(stack, 'default') },
  detector: { title: 'Peer, turn detector', start: (stack) => startPeer(stack, 'detector') },
};
