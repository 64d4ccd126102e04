import { freeName } from '../tools/tool-registry.js';
import type { CallObserver } from './call-observer.js';
import type { ObservedCall } from './observers.js';
import { ToolOutcomes } from './tool-outcomes.js';

/** Counts and times a call's tool calls. A tool that only a widget's page declared is counted without its name. */
export function countToolCalls({ metrics, resolved: { client, persona } }: ObservedCall): CallObserver {
  const isPersonas = (name: string) => persona?.tools?.some((tool) => freeName(tool.function.name) === name);
  const outcomes = new ToolOutcomes(({ executor, call: { name } }) => {
    const startedAt = Date.now();
    const tool = executor === 'server' || !client.widget || isPersonas(name) ? name : undefined;
    return ({ outcome, endedAt }) =>
      metrics.add({ kind: 'tool_call', executor, tool, outcome, ms: endedAt - startedAt });
  });
  return {
    onEvent(event) {
      if (event.kind === 'actionChanged') outcomes.onChange(event.action);
    },
    close: () => outcomes.close(),
  };
}
