/** A whole call as a worker reports it: a greeting, an interrupted answer, a tool call, an error and an analysis. */
export function sampleCall(account_id, fields = {}) {
  const {
    started_at = '2026-03-02T09:00:00.000Z',
    words = 'I need to move my appointment.',
    ...rest
  } = fields;
  const at = (seconds) => new Date(Date.parse(started_at) + seconds * 1000).toISOString();
  const timing = {
    spoken: true,
    ahead: false,
    stt_ms: 150,
    end_of_turn_ms: 200,
    model_start_ms: 200,
    first_token_ms: 500,
    tts_start_ms: 510,
    tts_audio_ms: 610,
    first_audio_ms: 620,
  };
  const spoken = { type: 'turn', origin: 'speech', latency_ms: 620, timing };
  const events = [
    { type: 'turn', at: at(0), origin: 'server', assistant: 'Hello, this is the clinic.', ending: 'whole' },
    { ...spoken, at: at(4), user: words, assistant: 'Of course. Which day would', ending: 'interrupted' },
    {
      ...spoken,
      at: at(9),
      user: 'Friday at ten.',
      assistant: 'You are booked for Friday.',
      ending: 'whole',
    },
    {
      type: 'tool_call',
      at: at(10),
      name: 'move_appointment',
      executor: 'server',
      arguments: '{"day":"Friday"}',
      result: '{"booking":"B-17"}',
      outcome: 'confirmed',
      duration_ms: 240,
    },
    { type: 'error', at: at(11), stage: 'tts', provider: 'cartesia', message: 'It answered HTTP 503.' },
  ];
  return {
    account_id,
    token_id: 'tok_sample',
    protocol: 'ava',
    transport: 'socket',
    client_source: 'web',
    started_at,
    events: events.map((event, seq) => ({ ...event, seq })),
    end: { at: at(75), reason: 'caller_hangup' },
    analysis: { summary: 'The caller moved an appointment.', success: true, fields: { day: 'Friday' } },
    ...rest,
  };
}

export async function storeCalls(stack, updates) {
  const { status, body } = await stack.http('POST', '/service/calls', stack.env.AVA_SERVICE_KEY, { updates });
  if (status !== 200) throw new Error(body.error);
}

/** Bills a call for two lines of 12 characters, which cost $0.00096 together at the fallback price. */
export async function billCall(stack, { id, account_id, started_at }) {
  const used = { kind: 'tts_characters', provider: 'voxco', model: 'alto', quantity: 12 };
  const lines = [1, 2].map((n) => ({
    ...used,
    id: `${id}_${n}`,
    account_id,
    session_id: id,
    timestamp: started_at,
  }));
  await stack.http('POST', '/billing/usage/batch', stack.env.AVA_SERVICE_KEY, { lines });
}
