import { AudioFrame, AudioSource, Room } from '@livekit/rtc-node';
import { expect, onTestFinished, test } from 'vitest';
import { stopNativeLogEvents } from '../../common/native-logs.ts';
import { freePort } from '../support/ava-process.js';

test("rtc-node's events still arrive, without its log", async () => {
  stopNativeLogEvents();
  const logged = [];
  const onEvent = ({ message }) => logged.push(...(message.value.records ?? []).map((line) => line.message));
  globalThis._ffiClientInstance.on('ffi_event', onEvent);
  onTestFinished(() => void globalThis._ffiClientInstance.off('ffi_event', onEvent));

  // The native core logs each attempt to connect, and its failure.
  await expect(new Room().connect(`ws://127.0.0.1:${await freePort()}`, 'token')).rejects.toThrow();
  const source = new AudioSource(16_000, 1);
  await source.captureFrame(AudioFrame.create(16_000, 1, 160));
  await source.close();
  // This line is written before the log can be stopped.
  expect(logged.filter((line) => !line.startsWith('initializing ffi server'))).toEqual([]);
});
