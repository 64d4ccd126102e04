import { expect, test } from 'vitest';
import { countToolCalls } from '../../../agent/records/tool-metrics.js';
import { Ledger } from '../../../agent/tools/ledger.js';
import { Metrics } from '../../../common/metrics.js';

function start(widget = false, inherited = []) {
  const metrics = new Metrics();
  const persona = { tools: [{ function: { name: 'show map' } }] };
  const observer = countToolCalls({ metrics, resolved: { client: { widget }, persona } });
  const ledger = new Ledger(inherited, (action) => observer.onEvent({ kind: 'actionChanged', action }));
  function run(name, executor, state, more) {
    const action = ledger.open({ call: { id: name, name, arguments: '{}' }, executor });
    ledger.settle(action, { state, output: '', ...more });
    return action;
  }
  const counted = () => metrics.take().map(({ tool, outcome, count }) => [tool, outcome, count]);
  return { observer, ledger, run, counted };
}

test('a tool call is counted once, when its outcome is final', () => {
  const earlier = { id: 'old', name: 'old', executor: 'client', state: 'dispatched_unconfirmed' };
  const { observer, ledger, run, counted } = start(false, [earlier]);
  const judged = run('pay', 'server', 'confirmed', { judgement: 'pending' });
  run('selfie', 'client', 'dispatched_unconfirmed');
  run('dial', 'client', 'dispatched_unconfirmed');
  expect(counted()).toEqual([]);
  ledger.enterJudgement(judged, 'failed');
  ledger.confirmByArtifact('selfie');
  ledger.confirmByArtifact('old');
  expect(counted()).toEqual([
    ['pay', 'failed', 1],
    ['selfie', 'confirmed', 1],
  ]);
  observer.close();
  observer.close();
  expect(counted()).toEqual([['dial', 'unconfirmed', 1]]);
});

test("a widget's visitor gets no name into the metrics", () => {
  const { run, counted } = start(true);
  for (const name of ['made_up', 'show_map']) run(name, 'client', 'confirmed');
  run('book', 'server', 'confirmed');
  expect(counted().map(([tool]) => tool)).toEqual([undefined, 'show_map', 'book']);
});

test('any number of names fits in one report, and no call is lost', () => {
  const { observer, run, counted } = start();
  for (let at = 0; at < 2500; at++)
    run(`tool_${at}`, 'client', 'dispatched_unconfirmed', { isReported: true });
  observer.close();
  const rows = counted();
  expect(rows.length).toBeLessThan(600);
  expect(rows.reduce((sum, [, , count]) => sum + count, 0)).toBe(2500);
});
