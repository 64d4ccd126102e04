import { useState } from 'preact/hooks';
import type { Persona } from '../../../../../protocol/persona.js';
import { InputError } from '../failure.js';
import { Checkbox, Field, type FieldReader } from '../parts/dialog.js';
import { readFields, writeFields } from './definition.js';

/** The fields of a persona that have boxes here. */
export const CALL_FIELDS = [
  'greeting',
  'idle',
  'max_duration_seconds',
  'end_call',
  'record_audio',
  'analysis',
] as const;
type CallSettings = Pick<Persona, (typeof CALL_FIELDS)[number]>;

/** What the boxes hold. A field whose box is empty is undefined. */
export function readCallFields(field: FieldReader): Record<keyof CallSettings, unknown> {
  const given = (name: string) => field(name) || undefined;
  const idle = { after_seconds: given('idle_after'), say: given('idle_say'), times: given('idle_times') };
  if (!idle.after_seconds && (idle.say ?? idle.times)) {
    throw new InputError('Say after how many seconds of silence to prompt, or empty the other idle boxes.');
  }
  return {
    greeting: given('greeting'),
    idle: idle.after_seconds && idle,
    max_duration_seconds: given('max_duration'),
    end_call: given('end_call') && true,
    record_audio: given('record_audio') && true,
    analysis: given('analysis') && { schema: given('schema') && readFields(field('schema')) },
  };
}

export function CallFields({ persona = {} }: { persona?: CallSettings }) {
  const { greeting, idle, max_duration_seconds, end_call, record_audio, analysis } = persona;
  const [analysed, setAnalysed] = useState(analysis !== undefined);
  const numeric = { inputMode: 'decimal' } as const;
  return (
    <>
      <Field
        label="Greeting"
        name="greeting"
        initial={greeting}
        rows={2}
        hint={
          <>
            Optional. Spoken word for word as a call begins, with its <code>{'{{variables}}'}</code>.
          </>
        }
      />
      <div class="side-by-side">
        <Field
          label="Idle after (seconds)"
          name="idle_after"
          initial={idle?.after_seconds.toString()}
          input={numeric}
          hint="Of silence. Empty: no prompts."
        />
        <Field
          label="Idle prompts"
          name="idle_times"
          initial={idle?.times?.toString()}
          input={{ inputMode: 'numeric' }}
          hint="How many, before the call ends."
        />
        <Field
          label="Longest call (seconds)"
          name="max_duration"
          initial={max_duration_seconds?.toString()}
          input={numeric}
          hint="Empty: no limit."
        />
      </div>
      <Field label="What to say to a silent caller" name="idle_say" initial={idle?.say} rows={1} />
      <div>
        <Checkbox label="Let the model end the call" name="end_call" initial={end_call} />
        <Checkbox label="Record the audio" name="record_audio" initial={record_audio} />
        <Checkbox label="Analyse each call" name="analysis" initial={analysed} onChange={setAnalysed} />
      </div>
      <div hidden={!analysed}>
        <Field
          label="Analysis schema"
          name="schema"
          initial={analysis?.schema && writeFields(analysis.schema)}
          rows={4}
          code
          hint="Optional. A JSON Schema, in YAML or JSON, of the fields to fill besides the summary and success."
        />
      </div>
    </>
  );
}
