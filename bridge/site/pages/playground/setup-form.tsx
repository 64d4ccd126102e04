import { isWidget, type Account } from './account.js';
import { usd } from '../format.js';
import { Labelled } from '../labelled.js';
import type { Link } from './link.js';
import { SAMPLE_TAGS, SAMPLE_TOOLS } from './samples.js';
import { configOf, jsonFault, MODELS, STT_PROVIDERS, TTS_PROVIDERS, type Setup } from './setup.js';

interface Props {
  link: Link;
  account?: Account;
  setup: Setup;
  onLink: (link: Link) => void;
  onChange: (change: Partial<Setup>) => void;
  /** Given while a call runs on other settings than these. */
  onRestart?: () => void;
}

type KeyOf<Value> = { [Key in keyof Setup]: Setup[Key] extends Value ? Key : never }[keyof Setup];

interface ChoiceProps {
  label: string;
  none: string;
  choices: [value: string, name: string][];
  value: string;
  onChoose: (value: string) => void;
}

function Choice({ label, none, choices, value, onChoose }: ChoiceProps) {
  return (
    <Labelled label={label}>
      {(id) => (
        <select id={id} value={value} onChange={(event) => onChoose(event.currentTarget.value)}>
          <option value="">{none}</option>
          {choices.map(([choice, name]) => (
            <option key={choice} value={choice}>
              {name}
            </option>
          ))}
        </select>
      )}
    </Labelled>
  );
}

function snippet({ persona }: Link, setup: Setup): string {
  const options = {
    url: location.origin,
    token: '…',
    persona: persona ?? undefined,
    config: configOf(setup),
  };
  return `import { AvaClient } from 'ava/client';

const ava = new AvaClient(${JSON.stringify(options, null, 2)});
ava.on('state', console.log);
ava.connect();`;
}

export function SetupForm({ link, account, setup, onLink, onChange, onRestart }: Props) {
  const personas = (account?.personas ?? []).map(({ id, name }): [string, string] => [id, name]);
  // A persona that is not listed is still shown, so that a stale link leaves a way out.
  if (link.persona && !personas.some(([id]) => id === link.persona))
    personas.push([link.persona, link.persona]);
  const isOwner = !isWidget(link.token);

  const bound = (key: KeyOf<string>) => ({
    value: setup[key],
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) =>
      onChange({ [key]: currentTarget.value }),
  });
  const provider = (key: KeyOf<string>, label: string, choices: Record<string, string>) => (
    <Choice
      label={label}
      none="Default"
      choices={Object.entries(choices)}
      value={setup[key]}
      onChoose={(value) => onChange({ [key]: value })}
    />
  );
  const line = (key: KeyOf<string>, label: string, hint: string) => (
    <Labelled label={label}>
      {(id) => <input id={id} placeholder={hint} spellcheck={false} {...bound(key)} />}
    </Labelled>
  );
  const toggle = (key: KeyOf<boolean>, label: string) => (
    <label class="toggle">
      <input type="checkbox" checked={setup[key]} onChange={() => onChange({ [key]: !setup[key] })} />
      {label}
    </label>
  );
  const json = (key: 'tools' | 'tags', label: string, hint: string) => {
    const fault = jsonFault(setup[key]);
    return (
      <Labelled label={label}>
        {(id) => (
          <>
            <textarea
              id={id}
              class="json"
              rows={3}
              placeholder={hint}
              spellcheck={false}
              aria-invalid={Boolean(fault)}
              aria-describedby={fault && `${id}-fault`}
              {...bound(key)}
            />
            {fault && <small id={`${id}-fault`}>Left out of the call, as it is not JSON: {fault}</small>}
          </>
        )}
      </Labelled>
    );
  };
  const hasTools = Boolean(setup.tools || setup.tags);

  return (
    <section class="setup" aria-label="Setup">
      {link.token && (
        <div class="account">
          <div>
            <bdi>{account?.name ?? (isOwner ? 'Account' : 'Widget token')}</bdi>
            <small>
              {account && `Balance ${usd(account.balance_usd)}`}
              {!isOwner && 'Its persona sets the rest'}
            </small>
          </div>
          <button onClick={() => onLink({ token: null, persona: null })}>Change token</button>
        </div>
      )}
      {isOwner && (
        <fieldset>
          <legend>Agent</legend>
          <Choice
            label="Persona"
            none="None"
            choices={personas}
            value={link.persona ?? ''}
            onChoose={(persona) => onLink({ ...link, persona: persona || null })}
          />
          <Labelled label="Prompt">
            {(id) => (
              <textarea
                id={id}
                rows={2}
                dir="auto"
                placeholder={link.persona ? 'Replaces the persona’s own' : 'You are a cheerful travel agent…'}
                {...bound('prompt')}
              />
            )}
          </Labelled>
        </fieldset>
      )}
      <fieldset class="paired">
        <legend>Providers</legend>
        {isOwner && provider('stt', 'Speech to text', STT_PROVIDERS)}
        {line('lang', 'Language', 'en-IN')}
        {isOwner && provider('tts', 'Text to speech', TTS_PROVIDERS)}
        {isOwner && line('voice', 'Voice id', 'Default')}
        {isOwner && provider('model', 'Model', MODELS)}
      </fieldset>
      <fieldset>
        <legend>Tools and actions</legend>
        <button
          class="bare samples"
          onClick={() =>
            onChange(hasTools ? { tools: '', tags: '' } : { tools: SAMPLE_TOOLS, tags: SAMPLE_TAGS })
          }
        >
          {hasTools ? 'Clear' : 'Add samples'}
        </button>
        {isOwner && json('tools', 'Client tools', '[{"name": "get_weather", …}]')}
        {json('tags', 'Action tags', '{"open_cart": "Opens the cart"}')}
      </fieldset>
      <fieldset class="toggles">
        <legend>Behaviour</legend>
        {toggle('speaks', 'Speak the answers')}
        {toggle('plans', 'Talk while plans run')}
        {isOwner && toggle('plugins', 'Offer plugins')}
        {isOwner && toggle('remembers', 'Keep the persona’s history')}
      </fieldset>
      <details>
        <summary>This setup as code</summary>
        <pre>{snippet(link, setup)}</pre>
      </details>
      {onRestart && (
        <button class="primary restart" onClick={onRestart}>
          Call again with these changes
        </button>
      )}
    </section>
  );
}
