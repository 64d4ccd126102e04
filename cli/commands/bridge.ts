import { startBridge } from '../../bridge/bridge.js';
import { bridgeSettings } from '../../bridge/settings.js';
import { compactHeap } from '../../common/heap.js';
import { liveKitSettings, readSettings } from '../../common/settings.js';
import { recycleBridge, logUncaughtExceptions } from '../bridge-recycling.js';
import { isForked, type Ready } from '../fork.js';
import { startBanner, unlessStopped, type Run } from '../serve.js';
import { checkLiveKit } from '../livekit/check.js';
import { adminKeyNote, bridgeEnvironment } from '../secrets.js';

export async function bridge(run: Run, withLink: boolean): Promise<Ready> {
  const { env: given, log, report, signal, own } = run;
  const liveKit = readSettings(liveKitSettings, given);
  const env = bridgeEnvironment(given);
  readSettings(bridgeSettings, env);
  await unlessStopped(checkLiveKit(liveKit), signal);

  const first = own(await unlessStopped(startBridge({ env, log, withLink }), signal));
  await compactHeap();
  logUncaughtExceptions(run);
  recycleBridge(first, { ...run, env }).catch(() => undefined);
  const { url, link } = first;
  if (isForked) return { url, link };
  report(adminKeyNote(given));
  // A link holds a token, so it is no line of the log.
  if (link) process.stdout.write(`${startBanner({ url, link })}\n`);
  else report(startBanner({ url }));
  return { url, link };
}
