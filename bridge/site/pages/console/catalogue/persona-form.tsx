import { useEffect, useState } from 'preact/hooks';
import { personaDefinition, type Persona } from '../../../../../protocol/persona.js';
import { useConsole } from '../context.js';
import { explain, InputError } from '../failure.js';
import { Dialog, Field, type FieldReader } from '../parts/dialog.js';
import { CALL_FIELDS, CallFields, readCallFields } from './call-fields.js';
import { checked, readFields, writeFields } from './definition.js';

/** `saved` is the persona that is being edited. */
function definition(field: FieldReader, saved?: Persona) {
  const others = readFields(field('others'));
  if ('name' in others || 'system_prompt' in others) {
    throw new InputError('The name and the system prompt go in their own boxes, not in the other fields.');
  }
  const fields: Record<string, unknown> = { ...others, name: field('name'), system_prompt: field('prompt') };
  const boxes = readCallFields(field);
  for (const name of CALL_FIELDS) {
    if (name in others && boxes[name] !== undefined) {
      throw new InputError(`${name} is set above, and again in the other fields. Remove one.`);
    }
    // An empty checkbox stands for both `false` and no value.
    fields[name] ??= boxes[name] ?? (saved?.[name] === false ? false : undefined);
  }
  return checked(personaDefinition, fields);
}

function Fields({ persona }: { persona?: Persona }) {
  const { id, name, system_prompt, ...rest } = persona ?? {};
  const others = Object.fromEntries(
    Object.entries(rest).filter(([field]) => !CALL_FIELDS.some((boxed) => boxed === field)),
  );
  return (
    <>
      <Field label="Name" name="name" initial={name} required input={{ maxLength: 200 }} />
      <Field label="System prompt" name="prompt" initial={system_prompt} required rows={7} />
      <CallFields persona={persona} />
      <Field
        label="Other fields"
        name="others"
        initial={writeFields(others)}
        rows={5}
        code
        hint={
          <>
            Optional. YAML or JSON, as in a persona file: <code>languages: [en-IN, hi]</code>,{' '}
            <code>voice_id</code>, <code>temperature</code>, <code>tools</code>, <code>plugins</code>.
          </>
        }
      />
    </>
  );
}

export function CreatePersona({ names }: { names: Map<string, string> }) {
  const accounts = [...names]
    .sort(([, a], [, b]) => a.localeCompare(b))
    .map(([id, name]): [string, string] => [id, `${name} (${id})`]);
  return (
    <Dialog
      title="New persona"
      verb="Create persona"
      onSubmit={async (api, field) => {
        await api.call('createPersona', { ...definition(field), account_id: field('account') });
        return `Created ${field('name')}.`;
      }}
    >
      <Field
        label="Account"
        name="account"
        required
        options={accounts.length === 1 ? accounts : [['', 'Choose an account'], ...accounts]}
      />
      <Fields />
    </Dialog>
  );
}

/** Reads the persona when it opens, so that saving cannot bring back an older one that a list had kept. */
export function EditPersona({ id, name }: { id: string; name: string }) {
  const { api } = useConsole();
  const [persona, setPersona] = useState<Persona>();
  const [problem, setProblem] = useState('');
  useEffect(() => {
    api.call('getPersona', { id }).then(setPersona, (error: unknown) => setProblem(explain(error)));
  }, []);

  async function save(_: unknown, field: FieldReader) {
    await api.call('replacePersona', { ...definition(field, persona), id });
    return `Saved ${field('name')}. New calls use it.`;
  }

  return (
    <Dialog
      title={`Edit ${name}`}
      verb="Save persona"
      onSubmit={persona && save}
      inDoubt="It is safe to save again."
    >
      {persona ? <Fields persona={persona} /> : <p role="status">{problem || 'Loading…'}</p>}
    </Dialog>
  );
}
