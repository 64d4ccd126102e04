import { useEffect, useRef, useState } from 'preact/hooks';
import { backendRoutes, type BackendApi } from '../../../../../protocol/backend.js';
import type { CallRecord } from '../../../../../protocol/calls.js';
import { explain } from '../failure.js';
import { ONCE, usePolling } from '../parts/polling.js';

const CANNOT_PLAY = 'The recording cannot be played here. Download it to listen.';

/** An `<audio>` cannot send the key as a header, and a URL must not hold it. So the page fetches the file. */
async function readRecording(api: BackendApi, id: string): Promise<Blob> {
  const { body } = await api.call('getRecording', { id });
  const headers = { 'content-type': backendRoutes.getRecording.replyType };
  // Over HTTP the body is `fetch`'s own stream, which not every browser can iterate.
  return new Response(body as ReadableStream<Uint8Array>, { headers }).blob();
}

/** Fetches a call's recording when the call has one, and again when the call ends or `reload` is called. */
export function usePlayer({ id, has_recording, ended_at }: CallRecord) {
  const audio = useRef<HTMLAudioElement>(null);
  const [reloads, setReloads] = useState(0);
  const [url, setUrl] = useState<string>();
  const { value: file, error } = usePolling(
    async (api) => (has_recording ? await readRecording(api, id) : undefined),
    ONCE,
    String(has_recording),
    [ended_at, reloads].join(),
  );

  useEffect(() => {
    const made = file && URL.createObjectURL(file);
    setUrl(made);
    return made ? () => URL.revokeObjectURL(made) : undefined;
  }, [file]);

  function playFrom(ms: number) {
    if (!audio.current) return;
    audio.current.currentTime = ms / 1000;
    // The element's `error` event reports what cannot be played, and a pause also rejects this.
    audio.current.play().catch(() => undefined);
  }

  return {
    audio,
    url,
    error,
    name: `${id}.ogg`,
    live: !ended_at,
    playFrom,
    reload: () => setReloads(reloads + 1),
  };
}

interface Props {
  player: ReturnType<typeof usePlayer>;
  onTime: (ms: number) => void;
}

export function Player({ player: { audio, url, error, name, live, reload }, onTime }: Props) {
  const [unplayable, setUnplayable] = useState<string>();
  const position = useRef({ seconds: 0, paused: true });

  if (!url) return <p class="player quiet">{error ? explain(error) : 'Loading the recording…'}</p>;
  return (
    <div class="player">
      {unplayable === url ? (
        <p class="quiet">{CANNOT_PLAY}</p>
      ) : (
        <audio
          ref={audio}
          controls
          src={url}
          aria-label="Recording, with the caller on the left and Ava on the right"
          onError={() => setUnplayable(url)}
          onTimeUpdate={({ currentTarget: { currentTime, paused, readyState } }) => {
            if (readyState === HTMLMediaElement.HAVE_NOTHING) return;
            position.current = { seconds: currentTime, paused };
            onTime(Math.round(currentTime * 1000));
          }}
          // A longer copy of the recording goes on from the same place.
          onLoadedMetadata={({ currentTarget }) => {
            const { seconds, paused } = position.current;
            if (seconds > 0) currentTarget.currentTime = seconds;
            if (!paused) currentTarget.play().catch(() => undefined);
          }}
        />
      )}
      {live && <button onClick={reload}>Load the latest audio</button>}
      <a href={url} download={name}>
        Download audio
      </a>
    </div>
  );
}
