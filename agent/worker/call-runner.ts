import { RoomEvent } from '@livekit/rtc-node';
import { RoomServiceClient } from 'livekit-server-sdk';
import { BackendClient } from '../../common/backend-client.js';
import { RecordWriter } from '../../common/call-records.js';
import type { Logger } from '../../common/log.js';
import { Reporter } from '../../common/reporter.js';
import { httpUrl, joinRoom } from '../../common/room.js';
import { readSettings, type Environment } from '../../common/settings.js';
import { Metrics } from '../../common/metrics.js';
import { Call, type CallServices } from '../transports/call.js';
import type { AnyJob } from '../transports/job.js';
import { loadCleanup } from '../input/cleanup/cleanup.js';
import { loadSilero, type TurnEndModel } from '../input/audio-models.js';
import { HistoryStore } from '../generation/memory/history-store.js';
import { Spool, Wallets } from '../billing/wallet.js';
import { Marketplace } from '../tools/plugins/marketplace.js';
import { ProviderRegistry } from '../providers/registry.js';
import { Records } from '../records/live-record.js';
import type { ObservedCall } from '../records/observers.js';
import { loadTracing } from '../records/tracing/tracing.js';
import { floodGuard } from '../transports/room/messages.js';
import { workerSettings } from '../settings.js';
import { loadConfig } from './config-file.js';
import { memoryMb } from './load.js';

/** How long a process that is ending waits for the backend to take its last turns and usage. */
const FLUSH_MS = 8000;
/** How much of that an analysis may take. An isolated process ends after every call, and the framework gives it a minute. */
const ANALYSIS_MS = { shared: 4000, isolated: 45_000 };

export type CallRunner = Awaited<ReturnType<typeof createCallRunner>>;

/** Loads what the calls of a process share, whether it runs many or one. Another process holds `turnEnd`'s weights. */
export async function createCallRunner(env: Environment, log: Logger, id: string, turnEnd: TurnEndModel) {
  const settings = readSettings(workerSettings, env);
  const { LIVEKIT_URL, LIVEKIT_API_KEY, LIVEKIT_API_SECRET, AVA_ROOM_FLOOD_RATE } = settings;
  const rooms = new RoomServiceClient(httpUrl(LIVEKIT_URL), LIVEKIT_API_KEY, LIVEKIT_API_SECRET);
  const backend = new BackendClient(settings.AVA_BACKEND_URL, settings.AVA_SERVICE_KEY);
  const configFile = await loadConfig(env);
  const extra = configFile.providers;
  const metrics = new Metrics();
  const calls = new Set<Call>();
  const findCall = (session: string) => [...calls].find(({ listing }) => listing?.id === session);
  const reporter = new Reporter({
    backend,
    metrics,
    log,
    calls: {
      describe: () => ({
        worker_id: id,
        memory_mb: settings.AVA_WORKER_MODE === 'isolated' ? memoryMb() : 0,
        sessions: [...calls].flatMap(({ listing }) => listing ?? []),
      }),
      end(session, reason) {
        const call = findCall(session);
        call?.log.info({ reason }, 'The backend ended the call');
        call?.end(reason);
      },
    },
  });
  const providerRegistry = new ProviderRegistry(env, extra, metrics).prepare();
  const historyStore = new HistoryStore(backend, log);
  const spool = new Spool(settings.AVA_DATA_DIR, log);
  const wallets = new Wallets({ backend, spool, maxFailures: settings.BILLING_MAX_FAILED_REPORTS, log });
  await wallets.resume();
  const records = new Records(new RecordWriter(backend, log));
  async function flushRecordsAndUsage(): Promise<void> {
    await records.stop(ANALYSIS_MS[settings.AVA_WORKER_MODE]);
    const ms = FLUSH_MS - ANALYSIS_MS.shared;
    await Promise.all([records.writer.flush(ms), wallets.flush(ms)]);
  }
  const tracing = await loadTracing(settings, id, log);
  const services: CallServices & Pick<ObservedCall, 'trace'> = {
    trace: (call) => tracing?.observe(call, findCall(call.id)?.listing),
    settings,
    configFile,
    backend,
    metrics,
    reporter,
    records,
    providerRegistry,
    historyStore,
    wallets,
    marketplace: new Marketplace({ backend, settings }),
    audioModels: {
      createDetector: configFile.createDetector ?? loadSilero(),
      createCleanup: await loadCleanup(),
      turnEnd: settings.AVA_TURN_MODEL ? turnEnd : undefined,
    },
  };

  return {
    /** Joins the job's room, and resolves when the call is over. The signal ends it early. Never rejects. */
    async run(job: AnyJob, { url, token }: { url?: string; token: string }, signal: AbortSignal) {
      const callLog = log.child({ session: job.session_id });
      const guard =
        job.kind === 'bridge' ? undefined : floodGuard(rooms, job.room, AVA_ROOM_FLOOD_RATE, callLog);
      const logFailure = (error: unknown) => callLog.error({ err: error }, 'The call could not be hosted');
      const room = await joinRoom(url || LIVEKIT_URL, token, guard).catch(logFailure);
      try {
        if (!room || signal.aborted) return;
        const call = new Call(room, job, services, callLog);
        calls.add(call);
        // LiveKit reports this once the subscriber's connection is up, whether or not they send audio.
        room.on(RoomEvent.LocalTrackSubscribed, () => call.receive({ kind: 'outputConnected' }));
        signal.addEventListener('abort', () => call.end('shutdown'));
        await call.run().finally(() => calls.delete(call));
      } catch (error) {
        logFailure(error);
      } finally {
        await room?.disconnect().catch(logFailure);
      }
    },
    /** Resolves once the calls that have ended have their analyses. */
    drain: () => records.drain(),
    /** After the last call: delivers the history, records, usage, metrics and spans that are waiting. */
    flush: () =>
      Promise.all([historyStore.flush(FLUSH_MS), flushRecordsAndUsage(), reporter.stop(), tracing?.stop()]),
  };
}
