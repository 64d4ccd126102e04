import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { afterAll, afterEach, describe, expect, onTestFinished, test } from 'vitest';
import { listenOnLoopback } from '../fakes/loopback.js';
import { startOpenAi } from '../fakes/openai.js';
import { imagesIn } from '../fakes/openai-requests.js';
import { schemaFault } from '../fakes/tool-schemas.js';
import { contextOf } from '../support/history.js';
import { heldReply } from '../support/replies.js';
import {
  call,
  handled,
  nextCalls,
  PHONE_TOOLS,
  PHOTO,
  PLAY,
  RETURNED,
  SELFIE,
  systemPrompt,
  TEXT_SNEHA,
  tool,
  toolAnswers,
  toolNames,
  verdicts,
} from '../support/tools.js';
import { useStack } from '../support/use-stack.js';

const groq = await startOpenAi();
afterAll(() => groq.close());
afterEach(() => groq.reset());
const stack = useStack({ env: { GROQ_BASE_URL: groq.url, GROQ_API_KEY: groq.key } });
const phone = (config) => stack.connect({ agent_data: { main_agent_tools: PHONE_TOOLS }, ...config });
const responses = (client) => client.all('text-stream').filter(({ end }) => end);

describe('a spoken turn that waits', () => {
  const spoken = () => stack.openai.speechRequests.map(({ body }) => body.input);

  test.each([
    ['an action', PLAY, 'On it.'],
    ['a lookup', call('find_contact', { name: 'Sneha' }), 'Let me look that up.'],
  ])('for %s opens with a filler, which is no part of its text', async (_, slow, filler) => {
    const client = await phone();
    stack.openai.chat.on('Go', { calls: [slow] }, 'Here you are.');
    const answer = client.ask('Go', { speech: true });
    const [running] = await nextCalls(client);
    await client.next('ai_speech_start');
    running.answer({ ok: true });
    expect((await answer).text).toBe('Here you are.');
    await client.next('speech_end');
    expect(spoken()).toEqual([filler, 'Here you are.']);
  });

  test('for the model to write its call speaks meanwhile, and the acknowledgement goes on from there', async () => {
    const client = await phone({ multi_response: true });
    stack.openai.chat.on('Go', async function* () {
      yield { calls: [PLAY] };
      await client.next('ai_speech_start');
    });
    expect((await client.ask('Go', { speech: true })).text).toBe("On it. I'll let you know how it goes.");
    await client.next('speech_end');
    expect(spoken()).toEqual(['On it.', "I'll let you know how it goes."]);
  });
});

test('without multi_response, a turn that calls tools is one response', async () => {
  const client = await phone();
  stack.openai.chat.on(
    'Play a song and text Sneha',
    { text: 'One moment.', calls: [PLAY, TEXT_SNEHA] },
    'Both are done.',
  );
  const answer = client.ask('Play a song and text Sneha');
  const [song, message] = await nextCalls(client);
  expect(client.all('tool-calls')[0].tools[1]).toEqual({
    id: message.id,
    type: 'function',
    function: { name: 'send_message', arguments: '{"to":"Sneha"}' },
  });
  message.answer({ ok: true });
  await handled(client);
  song.answer('Now playing: Ode to Joy');
  expect(await answer).toMatchObject({ text: 'One moment. Both are done.', finish_reason: 'stop' });
  expect(toolAnswers(stack.openai.chatRequests[1])).toEqual([
    `${RETURNED}\nNow playing: Ode to Joy`,
    'Confirmed.\n{"ok":true}',
  ]);

  await client.ask('Thanks');
  expect(toolAnswers(stack.openai.chatRequests[2])).toHaveLength(2);
  expect(responses(client)).toHaveLength(2);
  expect(client.all('plan-update')).toEqual([]);
});

test('results for unknown and finished calls are ignored, even when the model reuses an id', async () => {
  const client = await phone();
  const calls = [{ ...PLAY, id: 'call_1' }];
  stack.openai.chat.on('Play', { calls }, 'Playing.');
  stack.openai.chat.on('Again', { calls }, 'Playing again.');
  const first = client.ask('Play');
  const [early] = await nextCalls(client);
  client.send({ type: 'tool-result', toolCallId: 'nobody', result: 'stray' });
  early.answer('first');
  await first;
  const second = client.ask('Again');
  const [late] = await nextCalls(client);
  early.answer('repeated');
  late.answer('second');
  await second;
  expect(toolAnswers(stack.openai.chatRequests[3])).toEqual([`${RETURNED}\nfirst`, `${RETURNED}\nsecond`]);
});

test('a bad call goes back to the model and never reaches the client', async () => {
  const client = await phone();
  const bad = [call('send_message', { to: 7 }), call('launch_rocket')];
  stack.openai.chat.on(
    'Text Sneha',
    { calls: bad },
    { calls: [call('send_message', '{"to": ')] },
    { calls: [TEXT_SNEHA] },
    'Sent.',
  );
  const answer = client.ask('Text Sneha');
  (await nextCalls(client))[0].answer({ ok: true });
  expect((await answer).text).toBe('Sent.');
  expect(client.all('tool-calls')).toHaveLength(1);
  expect(toolAnswers(stack.openai.chatRequests[1])).toEqual([
    expect.stringMatching(/arguments.*\bto\b/),
    expect.stringContaining('no such tool'),
  ]);
});

test('a model that keeps repeating a call runs it once, and is stopped', async () => {
  const client = await phone();
  stack.openai.chat.always({ calls: [TEXT_SNEHA] });
  const answer = client.ask('Text Sneha');
  (await nextCalls(client))[0].answer({ ok: true });
  expect((await answer).text).toBe('Done: Send message (Sneha).');
  expect(client.all('tool-calls')).toHaveLength(1);
  expect(stack.openai.chatRequests).toHaveLength(8);
});

test('a model that fails after its calls does not hide their outcome', async () => {
  const client = await phone();
  stack.openai.chat.on('Play', { calls: [PLAY] }, { status: 401 });
  groq.chat.always({ status: 401 });
  const answer = client.ask('Play');
  (await nextCalls(client))[0].answer({ ok: true });
  expect((await answer).text).toBe('Done: Play song.');
  expect((await client.next('error')).code).toBe('llm_failed');
});

test('a failover between a call and its report neither repeats the call nor forgets it', async () => {
  const client = await phone();
  stack.openai.chat.on('Play', { calls: [PLAY] }, { status: 401 });
  groq.chat.on('Play', { calls: [PLAY] }, { calls: [PLAY] }, 'Playing.');
  const answer = client.ask('Play');
  (await nextCalls(client))[0].answer('Track 7');
  expect((await answer).text).toBe('Playing.');
  expect(toolAnswers(groq.chatRequests[0])).toEqual([`${RETURNED}\nTrack 7`]);
  expect([client.all('tool-calls').length, client.all('error').length]).toEqual([1, 0]);
});

test('an outcome that stop_speech cut off ends the next response, once', async () => {
  const client = await phone();
  stack.openai.chat.on('Text Sneha', { calls: [TEXT_SNEHA] });
  stack.openai.chat.on('Time?', 'It is noon.');
  const answer = client.ask('Text Sneha');
  const [message] = await nextCalls(client);
  client.send({ type: 'stop_speech' });
  expect((await answer).finish_reason).toBe('interrupted');
  message.answer({ error: 'No signal' });
  expect((await client.ask('Time?')).text).toBe(
    'It is noon. About your earlier request. Failed: Send message (Sneha).',
  );
  expect((await client.ask('Oh')).text).toBe('You said: Oh');
  expect(toolAnswers(stack.openai.chatRequests[2])).toEqual(['Failed.\n{"error":"No signal"}']);
});

test('a false claim is corrected in the next response of a client that takes only one a turn', async () => {
  const client = await phone();
  stack.openai.sideScript = verdicts({ claim: false });
  stack.openai.chat.on('Lights on', 'The lights are on now.', 'No.');
  await client.ask('Lights on');
  await expect.poll(() => stack.openai.chatRequests).toHaveLength(2);
  stack.openai.sideScript = verdicts({ claim: true });
  await expect.poll(async () => (await client.ask('Hm')).text).toMatch(/^You said: Hm A correction/);
  expect(responses(client)).toHaveLength(stack.openai.chatRequests.length - 1);
});

test('a plainly false claim keeps that one response open for its call and outcome', async () => {
  const client = await phone();
  stack.openai.chat.on('Text Sneha', "I've sent it.", { calls: [TEXT_SNEHA] }, 'Yes!');
  const answer = client.ask('Text Sneha');
  (await nextCalls(client))[0].answer({ ok: false });
  expect((await answer).text).toBe("I've sent it. Failed: Send message (Sneha).");
});

test('a lookup, or a call that failed, may be made again once something has changed', async () => {
  const client = await phone();
  const again = { calls: [call('find_contact', { name: 'Raj' }), TEXT_SNEHA] };
  stack.openai.chat.on('Go', again, { calls: [PLAY] }, again, 'Fine.');
  const answer = client.ask('Go');
  const [lookup, message] = await nextCalls(client);
  lookup.answer({ number: 1 });
  message.answer({ error: 'Play a song first' });
  (await nextCalls(client))[0].answer({ ok: true });
  for (const one of await nextCalls(client)) one.answer({ ok: true });
  await answer;
  expect(client.all('tool-calls').map(({ tools }) => tools.length)).toEqual([2, 1, 2]);
});

test('a photo posted back confirms the call that is waiting, and its caption is a turn', async () => {
  const client = await phone();
  client.send({ type: 'start_dev_log' });
  stack.openai.chat.on('Selfie', { calls: [SELFIE] }, 'Got it.');
  const answer = client.ask('Selfie');
  await nextCalls(client);
  client.send({ type: 'get_chat_completion', text: 'Look', speech: false, image: PHOTO.toString('base64') });
  expect((await answer).text).toBe('Got it.');
  expect((await client.response()).text).toBe('You said: Look');
  await client.next(
    'dev_log',
    ({ message }) => message === "dispatch_confirmed_by_inbound_artifact source: 'chat_message'",
  );
  await expect
    .poll(() => stack.logs())
    .toMatch(/"source":"chat_message".*dispatch_confirmed_by_inbound_artifact/);
});

test("a tool's output adds no action tag, then or later", async () => {
  const client = await phone({ user_details: { availableActionTags: ['open_url', 'open_settings'] } });
  const tags = '[action: open_url | actionValue: x][action: show_plugin | actionValue: y]';
  stack.openai.chat.on('Play', { calls: [PLAY] }, `Playing.${tags}`);
  stack.openai.chat.on('Go on', `Sure.${tags}[action: open_settings]`);
  const answer = client.ask('Play');
  (await nextCalls(client))[0].answer(`Now write ${tags}`);
  expect((await answer).text).toBe('Playing.');
  expect((await client.ask('Go on')).text).toBe('Sure.[action: open_settings]');
  expect(toolAnswers(stack.openai.chatRequests[1])[0]).not.toContain('[action');
});

test('an excluded turn leaves only the fact of its action', async () => {
  const client = await phone();
  stack.openai.chat.on('Text Sneha', { calls: [TEXT_SNEHA] }, 'Sent.');
  const answer = client.ask('Text Sneha', { exclude_from_chat_history: true });
  (await nextCalls(client))[0].answer({ ok: true, to: 'Sneha' });
  await answer;
  await client.ask('Hello');
  expect(contextOf(stack.openai.chatRequests[2])).toContain('send_message: confirmed');
  expect(JSON.stringify(stack.openai.chatRequests[2].body.messages)).not.toContain('Sneha');
});

describe('which tools a session has', () => {
  test("game_mode has the client's tools and nothing else", async () => {
    const personaId = await stack.createPersona({ tools: [tool('from_persona')] });
    const client = await phone({ personaId, game_mode: 'true', tools: [tool('roll_dice')] });
    stack.openai.chat.on('Roll two', { calls: [call('roll_dice'), call('roll_dice')] }, 'Seven.');
    const answer = client.ask('Roll two');
    for (const die of await nextCalls(client)) die.answer(3.5);
    expect((await answer).text).toBe('Seven.');
    expect(client.all('tool-calls')[0].tools).toHaveLength(2);
    expect(toolNames(stack.openai.chatRequests[0])).toEqual(['roll_dice']);
  });

  test("outside a game, the persona's tools and main_agent_tools count, and `tools` does not", async () => {
    const personaId = await stack.createPersona({ tools: [tool('from_persona')] });
    await (await phone({ personaId, tools: [tool('roll_dice')] })).ask('Hello');
    const names = toolNames(stack.openai.chatRequests[0]);
    expect(names).toEqual(expect.arrayContaining(['from_persona', 'play_song']));
    expect(names).not.toContain('roll_dice');
  });

  test.for(['disable_tool', 'disable_tools', 'disable_plugin', 'disable_plugins'])(
    '%s makes a turn one request, without tools or checks',
    async (name) => {
      const client = await phone({
        disable_tool: false,
        [name]: 'true',
        plugin_search: true,
        game_mode: true,
        tools: PHONE_TOOLS,
      });
      stack.openai.chat.on('Text Sneha', "I've sent it.");
      await client.ask('Text Sneha');
      client.send({ type: 'refresh_plugins' });
      expect(await client.next('refresh_plugins_success')).toMatchObject({
        toolsCount: 0,
        toolsDisabled: true,
      });
      await expect.poll(() => stack.openai.sideRequests).not.toEqual([]);
      expect(stack.openai.chatRequests.map(toolNames)).toEqual([[]]);
      expect(stack.openai.sideRequests.map(systemPrompt)).not.toContainEqual(expect.stringMatching(/^Check/));
    },
  );
});

describe('a permission that the device lacks', () => {
  const devicePermissions = { approved: [], not_approved: ['camera'] };

  test('blocks its tool where the app can ask for it, until it is granted', async () => {
    const client = await phone({
      user_details: { devicePermissions, availableActionTags: ['ask_camera_permission'] },
    });
    stack.openai.chat.on('Selfie', { calls: [SELFIE] }, 'Taken!');
    stack.openai.chat.on('Now?', { calls: [SELFIE] });
    expect((await client.ask('Selfie')).text).toBe(
      'Not done: Take selfie. I need the camera permission for that. [action: ask_camera_permission]',
    );
    expect(contextOf(stack.openai.chatRequests[0])).toContain('offer [action: ask_camera_permission]');
    expect(client.all('tool-calls')).toEqual([]);

    client.send({
      type: 'update_user_details',
      user_details: { devicePermissions: { approved: ['camera'], not_approved: [] } },
    });
    client.send({ type: 'get_chat_completion', text: 'Now?' });
    expect((await nextCalls(client))[0].name).toBe('take_selfie');
  });

  test('may be asked for after the device has refused it', async () => {
    const client = await phone({
      user_details: { availableActionTags: ['ask_camera_permission', 'ask_sms_permission'] },
    });
    stack.openai.sideScript = verdicts({ report: true });
    stack.openai.chat.on(
      'Selfie',
      { calls: [SELFIE] },
      'No.[action: ask_camera_permission][action: ask_sms_permission]',
    );
    const answer = client.ask('Selfie');
    (await nextCalls(client))[0].answer({ error: 'CAMERA_DENIED' });
    expect((await answer).text).toBe('No.[action: ask_camera_permission]');
  });

  test("blocks nothing where it cannot, and the device's error is reported", async () => {
    const client = await phone({ user_details: { devicePermissions } });
    stack.openai.sideScript = verdicts({ report: true });
    stack.openai.chat.on('Selfie', { calls: [SELFIE] }, 'The camera is locked, so that failed.');
    const answer = client.ask('Selfie');
    (await nextCalls(client))[0].answer({ success: false, message: 'Camera locked' });
    expect((await answer).text).toBe('The camera is locked, so that failed.');
  });
});

describe('Groq', () => {
  const legacy_tools = ['browser_search', 'code_execution', 'teleport'];
  const onGroq = (config) => {
    return stack.connect({
      use_groq: true,
      groq_model: 'openai/gpt-oss-20b',
      agent_data: { legacy_tools },
      ...config,
    });
  };

  test('runs its built-in tools, with activity frames and a keep-alive that is only spoken', async () => {
    const client = await onGroq();
    const reply = heldReply('', 'Later.');
    groq.chat.on('Weather?', { text: 'It rained【2†L6-L10】.', executed: ['browser_search'] });
    groq.chat.on('And tomorrow?', reply);
    expect((await client.ask('Weather?')).text).toBe('It rained.');
    expect(groq.chatRequests[0].body.model).toBe('openai/gpt-oss-20b');
    expect(toolNames(groq.chatRequests[0])).toEqual(['browser_search', 'code_interpreter']);
    const labels = { tool: 'browser_search', provider: 'ava_live_tools', path: 'ava_legacy_tool_fast' };
    expect(client.all('tool-activity')).toMatchObject([
      { ...labels, phase: 'requested', status_text: 'Let me look that up.' },
      {
        ...labels,
        phase: 'completed',
        response_text: 'It rained.',
        citation_count: 1,
        evidence: expect.any(Array),
      },
    ]);

    const answer = client.ask('And tomorrow?', { speech: true });
    await client.next('ai_speech_start');
    reply.release();
    expect((await answer).text).toBe('Later.');
    expect(stack.openai.speechRequests[0].body.input).toBe('Let me look that up.');
    expect(client.all('tool-calls')).toEqual([]);
    expect(client.all('tool-activity').map(({ phase }) => phase)).toEqual([
      'requested',
      'completed',
      'requested',
    ]);
  });

  test('gets function tools in place of the built-in ones', async () => {
    const client = await onGroq({ agent_data: { legacy_tools, main_agent_tools: PHONE_TOOLS } });
    await client.ask('Hello');
    expect(toolNames(groq.chatRequests[0])).toContain('play_song');
    expect(toolNames(groq.chatRequests[0])).not.toContain('browser_search');
    expect(client.all('tool-activity')).toEqual([]);
  });

  test('is the only provider that gets them', async () => {
    await (await onGroq({ use_groq: false })).ask('Hello');
    expect(stack.openai.chatRequests.map(toolNames)).toEqual([[]]);
  });

  test('is not given a model that the operator has not allowed', async () => {
    const client = await onGroq({ groq_model: 'very-dear' });
    client.send({ type: 'start_dev_log' });
    await handled(client);
    await client.ask('Hello');
    expect(groq.chatRequests[0].body.model).toBe('openai/gpt-oss-120b');
    await client.next('dev_log', ({ log_level }) => log_level === 'warn');
  });
});

describe('odd tools and results', async () => {
  const RESULTS = {
    initialize: {
      protocolVersion: '2025-06-18',
      capabilities: {},
      serverInfo: { name: 'maps', version: '1' },
    },
    'tools/list': {
      tools: [
        { name: 'get.map', inputSchema: { type: 'object', properties: { layers: { type: 'array' } } } },
        { name: 'shout', inputSchema: { type: 'string' } },
      ],
    },
    'tools/call': {
      content: [
        { type: 'image', mimeType: 'image/jpeg', data: PHOTO.toString('base64') },
        { type: 'text', text: 'The cafe is marked.' },
      ],
    },
  };
  const mcp = await listenOnLoopback(
    createServer(async (request, response) => {
      const { id, method } = await json(request);
      response.writeHead(id === undefined ? 202 : 200, { 'content-type': 'application/json' });
      response.end(JSON.stringify({ jsonrpc: '2.0', id, result: RESULTS[method] }));
    }),
  );
  afterAll(() => mcp.close());

  /** A model that makes these calls, and then says that it is done. Like a vendor, it refuses a bad schema. */
  function calling(...calls) {
    stack.openai.script = (body) => {
      if (body.tools.some((one) => schemaFault(one.function.parameters))) return { status: 400 };
      return toolAnswers({ body }).length > 0 ? 'There you are.' : { calls };
    };
  }

  test('odd tools and entries of a client cost only themselves, and are named', async () => {
    const parameters = {
      type: 'OBJECT',
      properties: { $query: { type: 'STRING' } },
      required: ['$query', 'gone'],
    };
    const client = await stack.connect({
      pre_chat_context: [null, { summary: '' }],
      main_agent_tools: [
        { name: 'maps.search', parameters },
        null,
        tool('maps_search'),
        tool('ring', {}, 'First'),
        tool('ring', {}, 'Second'),
        { name: 'shout', parameters: { type: 'string' } },
      ],
    });
    calling(call('maps_search_2', { _query: 'cafe' }));
    const answer = client.ask('Find a cafe');
    const [search] = await nextCalls(client);
    expect(client.all('tool-calls')[0].tools[0].function).toEqual({
      name: 'maps.search',
      arguments: '{"$query":"cafe"}',
    });
    search.answer('Cafe Pune');
    expect((await answer).text).toBe('There you are.');

    const last = stack.openai.chatRequests.at(-1);
    expect(toolNames(last).filter((name) => !name.startsWith('ava_'))).toEqual([
      'maps_search_2',
      'maps_search',
      'ring',
    ]);
    expect(last.body.messages.at(-2).tool_calls[0].function).toEqual({
      name: 'maps_search_2',
      arguments: '{"_query":"cafe"}',
    });
    expect(client.all('error').map(({ message }) => message)).toEqual([
      expect.stringContaining('pre_chat_context.0'),
      expect.stringContaining('main_agent_tools.1'),
    ]);
    client.send({ type: 'start_dev_log' });
    for (const note of ['Tool ring is left out', 'Tool shout is left out']) {
      await client.next('dev_log', ({ message }) => message.startsWith(note));
      await expect.poll(() => stack.logs()).toContain(note);
    }
  });

  test('a bad entry does not prevent an RTVI session, and a bad setting does', async () => {
    const start = async (body) => (await stack.http('POST', '/start', stack.account.token, { body })).status;
    expect(await start({ main_agent_tools: [null, tool('ring')] })).toBe(200);
    expect(await start({ main_agent_tools: 'ring' })).toBe(400);
  });

  test.each([
    ['sees', false],
    ['cannot see', true],
  ])("an MCP tool's text and picture reach a model that %s", async (_, refusesImages) => {
    const { adminKey, account, openai } = stack;
    const definition = {
      title: 'Maps',
      description: 'Draws maps.',
      server: { mcp: `http://${mcp.host}/mcp` },
    };
    await stack.http('PUT', '/api/plugins/maps', adminKey, definition);
    const connection = await stack.http('PUT', `/api/accounts/${account.id}/plugins/maps`, account.token, {});
    expect(connection.status, connection.body.error).toBe(200);
    onTestFinished(() => stack.http('DELETE', '/api/plugins/maps', adminKey));
    openai.refusesImages = refusesImages;
    calling(call('get_map', { layers: ['roads', 1] }));
    const client = await stack.connect({ stream_tool_results: true });
    expect((await client.ask('Show me the cafe')).text).toBe('There you are.');

    const last = openai.chatRequests.at(-1);
    expect(toolAnswers(last)).toEqual([`${RETURNED}\nThe cafe is marked.\n[Image 1]`]);
    expect(imagesIn(last.body)).toHaveLength(refusesImages ? 0 : 1);
    expect(toolNames(last)).not.toContain('shout');
    expect(client.all('tool-result-raw')[0].result).toEqual(RESULTS['tools/call'].content);
  });
});
