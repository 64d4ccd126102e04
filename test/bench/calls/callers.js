import { fork } from 'node:child_process';
import { EventEmitter, once } from 'node:events';

/** Lends `use` a process of callers, which `ask` gives commands. */
export async function withCallers(use) {
  const child = fork(new URL('callers-process.js', import.meta.url), {
    // Linux shares the cores out by session, so this keeps the stand-ins from using up the callers' share.
    detached: true,
    serialization: 'advanced',
    // rtc-node logs every connection otherwise.
    env: { ...process.env, NODE_ENV: 'production' },
  });
  const replies = new EventEmitter().setMaxListeners(0);
  child.on('message', (reply) => replies.emit(`${reply.id}`, reply));
  const exited = once(child, 'exit');
  const failed = exited.then(() => [{ error: new Error('The callers failed, as shown above.') }]);
  async function replyTo(id) {
    const [{ result, error }] = await Promise.race([once(replies, `${id}`), failed]);
    if (error) throw error;
    return result;
  }
  let asked = 0;
  function ask(command, fields) {
    // A failure to send shows as the process's exit.
    child.send({ id: ++asked, command, fields }, () => {});
    return replyTo(asked);
  }

  try {
    return await use({ pid: child.pid, ready: replyTo(0), ask });
  } finally {
    child.kill('SIGKILL');
    await exited;
  }
}
