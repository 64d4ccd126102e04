/* global document */
import { AvaClient } from '/ava/index.js';

const [button, notice, speaker, conversation] = document.querySelectorAll('button, [role=status], audio, ol');
const STATUSES = { connecting: 'Calling…', live: 'Connected', reconnecting: 'Reconnecting…' };
let call;

function draw({ status, ending, entries }) {
  if (status === 'ended') call = undefined;
  button.textContent = call ? 'Hang up' : 'Call';
  notice.textContent = STATUSES[status] ?? ending?.message ?? '';
  const spoken = entries.filter(({ text }) => text);
  conversation.replaceChildren(
    ...spoken.map(({ kind, text }) =>
      Object.assign(document.createElement('li'), { className: kind, textContent: text }),
    ),
  );
}

/** The account's own token stays on the clinic's server. The page gets one that opens only this patient's calls. */
async function startCall() {
  const response = await fetch('/token', { method: 'POST' });
  if (!response.ok) throw new Error('The line is not available. Try again shortly.');
  call = new AvaClient({ ...(await response.json()), speaker });
  call.on('state', draw);
  call.on('problem', ({ message }) => (notice.textContent = message));
  call.connect();
}

button.onclick = async () => {
  if (call) return call.hangUp();
  button.disabled = true;
  await startCall().catch(({ message }) => (notice.textContent = message));
  button.disabled = false;
};
