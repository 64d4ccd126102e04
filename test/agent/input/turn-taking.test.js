import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { TurnTaking } from '../../../agent/input/turn-taking.ts';
import { DEFAULT_VAD } from '../../../agent/input/voice-activity.ts';

const SETTLE_MS = 1500;
const REPLY = 'The flight at nine leaves from the second terminal, so wait by the gate.';

/** Each step returns the effects that it caused, in short, leaving out those that only inform. */
function caller({ vad, mergeMs, reply = '', replyMs, likelihood, stt = { finalizesAfterMs: 0 } } = {}) {
  const timing = { settleMs: SETTLE_MS, mergeMs, ...stt };
  const turns = new TurnTaking(timing, { vad: { ...DEFAULT_VAD, ...vad } }, () => reply, replyMs);
  let now = 0;
  let ava;
  const [likelyEnds, predictions] = [[], []];
  function handle(input) {
    if (ava?.isAudible) ava.endsAt = now;
    const all = turns.handle(input, now, ava);
    for (const { atMs } of all.filter(({ kind }) => kind === 'predict')) {
      predictions.push(atMs);
      all.push(...turns.handle({ kind: 'prediction', atMs, likelihood }, now, ava));
    }
    likelyEnds.push(...all.filter(({ kind }) => kind === 'likelyEnd').map(({ text }) => text));
    const effects = all.filter(({ kind }) => !/^(words|likelyEnd|predict|voice|backchannel)/.test(kind));
    if (ava && effects.some(({ kind }) => kind === 'utteranceStarted')) ava.isAudible = false;
    return effects.map(({ kind, reason, text, fallBack }) =>
      [kind, reason ?? text, fallBack].filter(Boolean).join(' '),
    );
  }
  const audio = (speechProbability, ms, levelDb = 80 * speechProbability) =>
    Array.from({ length: Math.ceil(ms / 32) }, () => {
      now += 32;
      return handle({ kind: 'window', speechProbability, levelDb, ms: 32 });
    }).flat();
  return {
    turns,
    likelyEnds,
    predictions,
    fade: (ms) => audio(0.7, ms),
    softer: (ms, db) => audio(0.9, ms, 80 * 0.9 - db),
    now: () => now,
    voice: (ms, probability = 0.9) => audio(probability, ms),
    quiet: (ms) => audio(0.05, ms),
    interim: (text, throughMs) => handle({ kind: 'transcript', text, final: false, throughMs }),
    final: (text, throughMs) => handle({ kind: 'transcript', text, final: true, throughMs }),
    stt: (kind) => handle({ kind, timing }),
    avaStarts: (fields) =>
      (ava = { isAudible: true, awaitsAnswer: false, startedAt: now, said: () => [REPLY], ...fields }),
    avaEnds: () => (ava.isAudible = false),
  };
}

const [TAKEN, FREED] = ['floorTaken', 'floorFreed'];
const started = (reason) => `utteranceStarted ${reason}`;
const ended = (text) => [`utteranceEnded ${text}`.trim(), FREED];

describe('while Ava is silent', () => {
  test('a finished sentence is a turn as soon as its final comes', () => {
    const { voice, quiet, final } = caller();
    expect(voice(1000)).toEqual([TAKEN, started('silero_vad')]);
    expect(quiet(250)).toEqual([]);
    expect(final('What time is it?')).toEqual(ended('What time is it?'));
    expect(quiet(5000)).toEqual([]);
  });

  test('the model is not asked about a pause that soon ends, and no turn ends before it is due', () => {
    const { voice, fade, quiet, final, predictions } = caller({ likelihood: 0.9 });
    const phrase = (text) => [...fade(320), ...quiet(64), ...final(text), ...quiet(64)];
    voice(1000);
    expect(phrase('Cancel my order.')).toEqual([]);
    expect(predictions).toEqual([]);
    voice(1000);
    expect(phrase('And the other order.')).toEqual([]);
    expect(quiet(64)).toEqual(ended('Cancel my order. And the other order.'));
    expect(predictions).toHaveLength(1);
  });

  test('an unfinished one waits for its end, but not for ever', () => {
    const { voice, quiet, final } = caller();
    voice(1000);
    expect([...quiet(250), ...final('I want to go to'), ...quiet(750), ...voice(400), ...quiet(250)]).toEqual(
      [],
    );
    expect([...final('Paris and'), ...quiet(3000)]).toEqual(ended('I want to go to Paris and'));
  });

  test.for([
    [0.9, false],
    [0.1, true],
  ])('when the model gives %d, STT is left open at the start of a pause: %s', ([likelihood, isOpen]) => {
    const { voice, quiet, turns } = caller({ likelihood });
    voice(1000);
    expect(turns.hasOpenVoice).toBe(true);
    quiet(32);
    expect(turns.hasOpenVoice).toBe(isOpen);
    quiet(200);
    expect(turns.hasOpenVoice).toBe(false);
  });

  test.for([
    ['I would like to go to Paris.', { asked: 0, isOver: true }],
    ['I would like to go to the.', { asked: 0, isOver: false }],
    ['I would like a large.', { asked: 1, isOver: false }],
  ])(
    'speech that fades is finalized at once, and the model is asked only if "%s" leaves a doubt',
    ([text, expected]) => {
      const { voice, fade, quiet, final, turns, predictions } = caller({ likelihood: 0.2 });
      voice(1000);
      fade(300);
      quiet(32);
      expect(turns.hasOpenVoice).toBe(false);
      const effects = [...final(text), ...quiet(400)];
      expect({ asked: predictions.length, isOver: effects.length > 0 }).toEqual(expected);
    },
  );

  test.for([
    ['a recogniser that transcribes each piece alone', { stt: {} }],
    ['a caller who was asked for a number', { reply: 'What is your account number?' }],
  ])('a short pause is not finalized for %s', ([, options]) => {
    const { voice, fade, quiet, turns } = caller({ likelihood: 0.95, ...options });
    voice(1000);
    fade(300);
    quiet(320);
    expect(turns.hasOpenVoice).toBe(true);
    quiet(96);
    expect(turns.hasOpenVoice).toBe(false);
  });

  test('the reply is started ahead on a final, and on an interim only once it has caught up with the voice', () => {
    const { voice, quiet, interim, final, likelyEnds, now } = caller();
    voice(2000);
    const endMs = now();
    interim('book a table', endMs - 600);
    quiet(500);
    expect(likelyEnds).toEqual([]);
    interim('book a table for tonight', endMs - 50);
    expect(likelyEnds).toEqual(['book a table for tonight']);
    quiet(500);
    final('Book a table for tonight.');

    voice(1000);
    quiet(32);
    expect(final('And one for Friday.')).toEqual([]);
    expect(likelyEnds.at(-1)).toBe('And one for Friday.');
  });

  test.for([
    [0, 700],
    [1500, 1500],
  ])('when a reply takes %i ms, it is started %i ms before the turn is due to end', ([replyMs, leadMs]) => {
    const { voice, quiet, final, likelyEnds } = caller({ replyMs: () => replyMs });
    voice(1000);
    quiet(96);
    final('I want to go to');
    quiet(2000 - leadMs - 96 - 64);
    expect(likelyEnds).toEqual([]);
    quiet(64);
    expect(likelyEnds).toEqual(['I want to go to']);
  });

  test.for([
    ['What is your phone number?', ['415.', '555.', '0132.']],
    ['', ['My card number is 4242.', '4242.', '4242.', '4242.']],
    ['How do you spell that?', ['K O W.', 'A.', 'L S K I.']],
  ])('after "%s", groups with pauses of 1.5 s are one turn: %j', ([reply, groups]) => {
    const { voice, quiet, final } = caller({ reply, likelihood: 0.95 });
    const effects = groups.flatMap((group) => [...voice(900), ...quiet(96), ...final(group), ...quiet(1400)]);
    expect([...effects, ...quiet(600)]).toEqual([TAKEN, started('silero_vad'), ...ended(groups.join(' '))]);
  });

  test('a provider that cuts at short pauses is given time to go on', () => {
    const { voice, quiet, final } = caller({ mergeMs: 800 });
    voice(1000);
    expect([
      ...quiet(250),
      ...final('Two tickets.'),
      ...quiet(450),
      ...voice(400),
      ...quiet(250),
      ...final('Please.'),
    ]).toEqual([]);
    expect(quiet(600)).toEqual(ended('Two tickets. Please.'));
  });

  test('however its transcripts are split or delayed, one utterance is one turn', () => {
    const part = fc.record({
      ms: fc.integer({ min: 250, max: 1200 }),
      pause: fc.integer({ min: 32, max: 600 }),
      lag: fc.integer({ min: 100, max: 1400 }),
      interim: fc.boolean(),
    });
    fc.assert(
      fc.property(fc.array(part, { minLength: 1, maxLength: 5 }), (parts) => {
        const call = caller();
        const effects = [];
        const due = [];
        const pass = (step, ms) => {
          for (let passed = 0; passed < ms; passed += 32) {
            effects.push(...step(32));
            while (due[0]?.at <= call.now()) effects.push(...due.shift().send());
          }
        };
        const texts = parts.map((_, at) => (at === parts.length - 1 ? 'that is all.' : `part ${at} and`));
        for (const [at, { ms, pause, lag, interim }] of parts.entries()) {
          pass(call.voice, ms);
          const through = call.now() + 16;
          const send = () => [...(interim ? call.interim(texts[at]) : []), ...call.final(texts[at], through)];
          due.push({ at: call.now() + lag, send });
          pass(call.quiet, pause);
        }
        pass(call.quiet, 6000);
        expect(effects).toEqual([TAKEN, started('silero_vad'), ...ended(texts.join(' '))]);
      }),
      { seed: 7, numRuns: 300 },
    );
  });

  test('words that the detector missed still make a turn', () => {
    const { interim, final } = caller();
    expect(final('')).toEqual([]);
    expect(interim('so')).toEqual([TAKEN, started('stt_interim')]);
    expect(final('Softly now.')).toEqual(ended('Softly now.'));
    expect(final('Say it again.')).toEqual([TAKEN, started('unknown'), ...ended('Say it again.')]);
  });

  test.for([{ isOn: false }, { threshold: 0.95 }])('with %j, only words start an utterance', (vad) => {
    const { voice, interim } = caller({ vad });
    expect(voice(1000)).toEqual([]);
    expect(interim('hello')).toEqual([TAKEN, started('stt_interim')]);
  });

  test('a cough gives the floor back', () => {
    const { voice, quiet } = caller();
    voice(200);
    expect(quiet(400 + SETTLE_MS + 100)).toEqual(ended(''));
  });

  test('noise that never stops gives the floor back, and does not take it again', () => {
    const { voice, stt } = caller();
    const effects = Array.from({ length: 60 }, () => [...stt('sttHearing'), ...voice(1000)]).flat();
    expect(effects).toEqual([TAKEN, started('silero_vad'), ...ended('')]);
  });
});

describe('while Ava speaks', () => {
  function over(options, ava) {
    const call = caller(options);
    call.avaStarts(ava);
    call.quiet(2000);
    return call;
  }

  test('a voice pauses her once it has lasted, and only real words confirm it', () => {
    const { voice, quiet, interim } = over();
    expect([...voice(128), ...quiet(64), ...voice(128)]).toEqual([]);
    expect(voice(96)).toEqual([TAKEN]);
    expect([...interim('I'), ...interim('I see')]).toEqual([]);
    expect(interim('I see but')).toEqual([started('silero_vad')]);
  });

  test.for([
    'Hmm.',
    'okay',
    'Mm-hmm, yeah',
    'Uh-huh',
    'Cool!',
    'हाँ',
    'अच्छा, ठीक है',
    'haan ji',
    'हाँजी',
    'हम्म्म',
    'Oh, really?',
    'Sí, claro',
    "D'accord",
    'はい',
    'ஆமாம்',
    '.',
    '[cough]',
    '',
  ])('"%s" only pauses her', (text) => {
    const { voice, quiet, final } = over();
    expect([...voice(300), ...quiet(250), ...final(text), ...quiet(200)]).toEqual([TAKEN, FREED]);
    expect(quiet(5000)).toEqual([]);
  });

  test.for([
    'Wait.',
    'No.',
    'रुको',
    'Okay, stop.',
    'Gate?',
    'The second terminal.',
    'Leaves from the third terminal.',
    'Cancel the flight at nine.',
    'The flight at nine is much too early.',
  ])('"%s" is a turn', (text) => {
    const { voice, quiet, final } = over();
    const effects = [...voice(300), ...quiet(250), ...final(text), ...quiet(2500)];
    expect(effects).toEqual([TAKEN, started('silero_vad'), ...ended(text)]);
  });

  test.for([
    [10, [TAKEN]],
    [20, []],
  ])("a voice %i dB below the caller's last turn gives %j, and its words stop her", ([db, effects]) => {
    const { voice, softer, quiet, final, avaStarts } = caller();
    voice(1000);
    quiet(250);
    final('What time is it?');
    avaStarts();
    quiet(2000);
    expect(softer(400, db)).toEqual(effects);
    expect([...quiet(250), ...final('No.')]).toEqual(
      [TAKEN, started('silero_vad'), ...ended('No.')].slice(effects.length),
    );
  });

  test('a yes over her closing question is its answer', () => {
    const { voice, quiet, final } = over({}, { awaitsAnswer: true });
    expect([...voice(300), ...quiet(250), ...final('Hmm.'), ...quiet(500)]).toEqual([TAKEN, FREED]);
    expect([...voice(300), ...quiet(250), ...final('Yes.')]).toContain('utteranceEnded Yes.');
  });

  test('a yes over her very last words is a turn, although she asked nothing', () => {
    const { voice, quiet, final, avaEnds } = over();
    voice(160);
    avaEnds();
    expect([...quiet(250), ...final('Yes.')]).toContain('utteranceEnded Yes.');
  });

  test('she goes on after a sound that STT ignores, and words that come later still stop her', () => {
    const { voice, quiet, final } = over();
    expect([...voice(250), ...quiet(1000)]).toEqual([TAKEN, FREED]);
    expect(final('Stop.')).toEqual([TAKEN, started('silero_vad'), ...ended('Stop.')]);
  });

  test('a voice pauses her again only after minSilenceDuration of quiet', () => {
    const { voice, quiet, final } = over({ vad: { minSpeechMs: 500, minSilenceMs: 1000 } });
    const hum = (ms) => [...voice(ms), ...quiet(250), ...final('hmm'), ...quiet(250)];
    expect([hum(400), hum(600), hum(600)]).toEqual([[], [TAKEN, FREED], []]);
    quiet(600);
    expect(hum(600)).toEqual([TAKEN, FREED]);
  });

  test('her echo pauses her once, and after that only other words do', () => {
    const { voice, quiet, interim, final, avaStarts } = caller();
    avaStarts();
    expect([
      ...quiet(200),
      ...voice(500),
      ...interim('The fli'),
      ...quiet(250),
      ...final('The flight.'),
      ...quiet(200),
    ]).toEqual([TAKEN, FREED]);
    expect([
      ...voice(2000),
      ...interim('at nine leaves for the second'),
      ...interim('at nine leaves from the second term'),
    ]).toEqual([]);
    const mixed = 'at nine leaves from the second terminal. Which one is that?';
    expect([...interim(mixed), ...quiet(250), ...final(mixed)]).toEqual([
      TAKEN,
      started('stt_interim'),
      ...ended('Which one is that?'),
    ]);
  });

  test.for([
    ['The flies.', false],
    ['To Paris.', true],
    ['Wait.', true],
  ])('"%s", as she begins, is a turn: %s', ([text, isTurn]) => {
    const { voice, quiet, final, avaStarts } = caller();
    avaStarts();
    const effects = [...quiet(200), ...voice(500), ...quiet(250), ...final(text), ...quiet(1500)];
    expect(effects.includes(`utteranceEnded ${text}`)).toBe(isTurn);
  });

  describe('one of her words, alone, as she begins', () => {
    function afterOneWord(ms = 300) {
      const call = caller();
      call.avaStarts();
      const effects = [...call.quiet(200), ...call.voice(ms), ...call.quiet(250), ...call.final('The')];
      return { ...call, effects };
    }

    test.for([
      [300, 50],
      [300, 500],
      [300, 1200],
      [128, 500],
    ])("is the caller's if other words follow: %i ms long, then %i ms more of pause", ([ms, pauseMs]) => {
      const { voice, quiet, interim, final, effects, turns } = afterOneWord(ms);
      effects.push(...quiet(pauseMs), ...voice(600), ...interim('hotel is'));
      expect(turns.utterance.passages.flat().map(({ text }) => text)).toEqual(['The', 'hotel', 'is']);
      effects.push(...quiet(250), ...final('hotel is full.'), ...quiet(2000));
      expect(effects.slice(-2)).toEqual(ended('The hotel is full.'));
    });

    test.for(['', 'Okay.'])('is no turn with "%s" after it, and a voice still pauses her', (text) => {
      const { voice, quiet, final, effects } = afterOneWord();
      if (text) effects.push(...voice(300), ...quiet(250), ...final(text));
      expect([...effects, ...quiet(2000)]).toEqual([TAKEN, FREED]);
      expect(voice(300)).toEqual([TAKEN]);
    });

    test.for(['flight at nine', 'flight'])('is an echo if "%s" comes back when she resumes', (text) => {
      const { voice, quiet, interim, final, effects } = afterOneWord();
      effects.push(...quiet(1200), ...voice(128), ...interim('fight'), ...voice(400));
      effects.push(...quiet(250), ...final(text), ...quiet(200));
      expect(effects).toEqual([TAKEN, FREED, TAKEN, FREED]);
      expect(voice(1000)).toEqual([]);
      expect([...quiet(250), ...final('Which one is that?')]).toContain('utteranceEnded Which one is that?');
    });

    test('is kept in the middle of a turn', () => {
      const { voice, quiet, final, avaStarts } = caller();
      avaStarts();
      const say = (text) => [...voice(224), ...quiet(96), ...final(text)];
      expect([...say('Cancel my'), ...say('flight.'), ...quiet(2000)]).toContain(
        'utteranceEnded Cancel my flight.',
      );
    });
  });

  test('a long stretch of her exact words is an echo whenever it starts', () => {
    const { voice, quiet, interim, final } = over();
    const effects = [
      ...voice(2000),
      ...interim('leaves from'),
      ...quiet(250),
      ...final('Leaves from the second terminal.'),
      ...quiet(500),
    ];
    expect(effects).toEqual([TAKEN, FREED]);
  });

  test('her words are not a turn when they come a second after her, unless the caller says them then', () => {
    const [echoed, answered] = [over(), over()];
    echoed.avaEnds();
    expect([...echoed.quiet(1000), ...echoed.final('So wait by the gate.'), ...echoed.quiet(3000)]).toEqual(
      [],
    );
    answered.avaEnds();
    const effects = [
      ...answered.quiet(300),
      ...answered.voice(700),
      ...answered.quiet(250),
      ...answered.final('The second terminal.'),
    ];
    expect(effects).toContain('utteranceEnded The second terminal.');
  });
});

describe('when STT fails', () => {
  const DUE_MS = 400 + SETTLE_MS + 100;

  test('speech that it ignores is replayed, then replayed elsewhere, and then reported lost', () => {
    const { voice, quiet, turns } = caller();
    quiet(2000);
    voice(1200);
    expect(quiet(DUE_MS)).toEqual(['restartStt']);
    expect(turns.pendingFromMs).toBeLessThan(2000);
    expect(quiet(SETTLE_MS + 50)).toEqual(['restartStt true']);
    expect(quiet(SETTLE_MS + 50)).toEqual(['utteranceLost', FREED]);
  });

  test('a provider without interim words is not timed out during a long sentence', () => {
    const { voice, quiet, stt, final } = caller();
    voice(300);
    expect([...stt('sttHearing'), ...voice(12_000), ...quiet(500)]).toEqual([]);
    expect(final('At last.')).toEqual(ended('At last.'));
  });

  test('no deadline runs while it connects', () => {
    const { voice, quiet, stt, final } = caller();
    stt('sttConnecting');
    voice(1000);
    expect([...quiet(8000), ...stt('sttOpen'), ...quiet(1000)]).toEqual([]);
    expect(final('Hello.')).toEqual(ended('Hello.'));
  });

  test('if it hears and its final never comes, the interim words are the turn and it starts afresh', () => {
    const { voice, quiet, interim, stt } = caller();
    voice(1000);
    interim('hello');
    expect([...quiet(1000), ...stt('sttHearing'), ...quiet(1000)]).toEqual([...ended('hello'), 'restartStt']);
  });

  test('speech with no reachable provider is reported lost once the caller stops, however long they go on', () => {
    const { voice, quiet, stt } = caller();
    expect(stt('sttLost')).toEqual([]);
    voice(500);
    expect([...stt('sttLost'), ...voice(10_000)]).toEqual([]);
    expect(quiet(500)).toEqual(['utteranceLost', FREED]);
  });
});
