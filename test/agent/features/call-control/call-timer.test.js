import { expect, test } from 'vitest';
import { CallTimer } from '../../../../agent/features/call-control/call-timer.ts';

/** Steps a timer every 100 ms until it ends the call. Returns each effect after its time in seconds. */
function run(config, activityAt = () => ({}), seconds = 100) {
  const timer = new CallTimer(config, 0);
  const log = [];
  for (let now = 0; now <= seconds * 1000; now += 100) {
    const activity = activityAt(now / 1000);
    if (activity.words) timer.onCallerWords(now);
    for (const { kind, goodbye, reason } of timer.step(now, activity)) {
      log.push([now / 1000, kind, goodbye ?? reason].join(' ').trim());
      if (kind === 'farewell' && activity.endCall) activity.endCall.isGoodbyeSaid = true;
      if (kind === 'end') return log;
    }
  }
  return log;
}

const idle = { after_seconds: 5, times: 1 };

test('a silent caller is prompted twice by default, or not at all, before the goodbye', () => {
  expect(run({ idle: { after_seconds: 5 } })).toEqual([
    '5 prompt',
    '10 prompt',
    '15 farewell idle',
    '15.6 end idle',
  ]);
  expect(run({ idle: { ...idle, times: 0 } })).toEqual(['5 farewell idle', '5.6 end idle']);
});

test('silence counts from when Ava was last busy, and the end from when her goodbye was over', () => {
  const isAgentBusy = (at) => at <= 8 || (at > 13 && at <= 15) || (at > 20 && at <= 23);
  expect(run({ idle }, (at) => ({ isAgentBusy: isAgentBusy(at) }))).toEqual([
    '13 prompt',
    '20 farewell idle',
    '23.6 end idle',
  ]);
});

test('noise delays a prompt while it lasts, and only words reset the count, even after the goodbye', () => {
  const activity = (at) => ({ mayCallerBeSpeaking: at > 4 && at < 6, words: at === 11.3 });
  expect(run({ idle }, activity)).toEqual([
    '6 prompt',
    '11 farewell idle',
    '16.3 prompt',
    '21.3 farewell idle',
    '21.9 end idle',
  ]);
});

test('a meeting is never idle, and still has its limit', () => {
  expect(run({ idle, max_duration_seconds: 30 }, () => ({ isSilenceExpected: true }))).toEqual([
    '30 stopListening',
    '30.1 farewell max_duration',
    '30.7 end max_duration',
  ]);
});

test('end_call waits for actions, open questions and untold outcomes, with one goodbye', () => {
  const endCall = { isGoodbyeSaid: false };
  const activity = (at) => ({
    endCall,
    isAgentBusy: at < 20,
    hasQuestions: at <= 20,
    hasUntold: at === 20.4,
  });
  expect(run({ idle }, activity)).toEqual([
    '20 dropQuestions',
    '20.1 farewell agent_hangup',
    '20.4 farewell',
    '21 end agent_hangup',
  ]);
});

test('a caller who starts to speak after the goodbye of end_call keeps the call by taking a turn', () => {
  const goodbye = (at) => ({ isAgentBusy: at <= 1, mayCallerBeSpeaking: at > 1.3 && at < 3 });
  const endCall = { isGoodbyeSaid: true };
  expect(run({}, (at) => ({ ...goodbye(at), endCall: at < 3 ? endCall : undefined }))).toEqual([]);
  expect(run({}, (at) => ({ ...goodbye(at), endCall }))).toEqual(['3 end agent_hangup']);
});

test('nothing holds off the limit for more than a minute', () => {
  expect(run({ max_duration_seconds: 10 }, () => ({ isAgentBusy: true, words: true }))).toEqual([
    '10 stopListening',
    '15 cutReplies',
    '40 abandonActions',
    '55 abandonActions',
    '55 cutReplies',
    '70 end max_duration',
  ]);
});
