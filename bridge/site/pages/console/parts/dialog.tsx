import type { ComponentChildren, InputHTMLAttributes, VNode } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { BackendApi } from '../../../../../protocol/backend.js';
import { useConsole } from '../context.js';
import { explain, isInDoubt } from '../failure.js';

/** What was typed in the field of this name, trimmed. */
export type FieldReader = (name: string) => string;

interface Props {
  title: string;
  /** The button that does it. */
  verb?: string;
  destructive?: boolean;
  /** Resolves to what was done, and to the dialog that follows if one does. Without it, the dialog only tells. */
  onSubmit?: (api: BackendApi, field: FieldReader) => Promise<string | [string, VNode]>;
  /** Advice for when the request got no answer. */
  inDoubt?: string;
  children: ComponentChildren;
}

const IN_DOUBT = 'It may have been done all the same, so check before you try again.';

const reveal = (element: HTMLElement | null) => element?.scrollIntoView({ block: 'nearest' });

/** A modal form that sends one request at a time, and stays open with the reason if that fails. */
export function Dialog({ title, verb, destructive, onSubmit, inDoubt = IN_DOUBT, children }: Props) {
  const { api, show, report } = useConsole();
  const dialog = useRef<HTMLDialogElement>(null);
  // Two presses can come before the next render.
  const sending = useRef(false);
  const [busy, setBusy] = useState(false);
  const [problem, setProblem] = useState('');
  const id = useId();

  useLayoutEffect(() => dialog.current?.showModal(), []);

  // Closing it first is what gives the focus back to the button that opened it.
  function close(next?: VNode) {
    if (!dialog.current && !next) return;
    dialog.current?.close();
    show(next);
  }

  async function submit(form: HTMLFormElement) {
    if (!onSubmit || sending.current) return;
    sending.current = true;
    setBusy(true);
    setProblem('');
    const fields = new FormData(form);
    try {
      const done = await onSubmit(api, (name) => ((fields.get(name) ?? '') as string).trim());
      const [outcome, next] = typeof done === 'string' ? [done] : done;
      close(next);
      report(outcome);
      // That button is about to go, with its row.
      if (destructive) document.querySelector('main')?.focus({ preventScroll: true });
    } catch (error) {
      setProblem(isInDoubt(error) ? `${explain(error)} ${inDoubt}` : explain(error));
      sending.current = false;
      setBusy(false);
    }
  }

  return (
    <dialog
      ref={dialog}
      aria-labelledby={id}
      onCancel={(event) => busy && event.preventDefault()}
      onClose={() => close()}
    >
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void submit(event.currentTarget);
        }}
      >
        <h2 id={id}>{title}</h2>
        {children}
        {problem && (
          <p ref={reveal} role="alert" class="notice bad">
            {problem}
          </p>
        )}
        <div class="actions">
          <button type="button" aria-disabled={busy} onClick={() => busy || close()}>
            {onSubmit ? 'Cancel' : 'Close'}
          </button>
          {onSubmit && (
            <button class={destructive ? 'primary destructive' : 'primary'} aria-disabled={busy}>
              {verb}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}

/** A button that opens a dialog. In a row, `about` tells it from the other rows' for a screen reader. */
export function DialogButton(props: {
  verb: string;
  about?: string;
  look?: 'primary' | 'danger';
  children: VNode;
}) {
  const { show } = useConsole();
  const { verb, about } = props;
  return (
    <button class={props.look} aria-label={about && `${verb} ${about}`} onClick={() => show(props.children)}>
      {verb}
    </button>
  );
}

interface FieldProps {
  label: string;
  name: string;
  hint?: ComponentChildren;
  initial?: string;
  required?: boolean;
  /** Makes it a text area. */
  rows?: number;
  code?: boolean;
  date?: boolean;
  /** Makes it a choice among these values, each with its label. */
  options?: [string, string][];
  input?: Pick<InputHTMLAttributes, 'inputMode' | 'maxLength' | 'placeholder'>;
}

export function Field({
  label,
  name,
  hint,
  initial,
  required,
  rows,
  code,
  date,
  options,
  input,
}: FieldProps) {
  const id = useId();
  const shared = { id, name, required, 'aria-describedby': hint ? `${id}-hint` : undefined };
  const text = { ...shared, defaultValue: initial, class: code ? 'code' : undefined, spellcheck: !code };
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {options ? (
        <select {...shared}>
          {options.map(([value, shown]) => (
            <option key={value} value={value}>
              {shown}
            </option>
          ))}
        </select>
      ) : rows ? (
        <textarea {...text} rows={rows} placeholder={input?.placeholder} />
      ) : date ? (
        <input {...text} type="date" />
      ) : (
        <input {...text} autocomplete="off" {...input} />
      )}
      {hint && (
        <p id={`${id}-hint`} class="quiet">
          {hint}
        </p>
      )}
    </div>
  );
}

/** Its field reads as `on` when it is ticked, and as empty otherwise. */
export function Checkbox(props: {
  label: string;
  name: string;
  initial?: boolean;
  onChange?: (ticked: boolean) => void;
}) {
  return (
    <label class="checkbox">
      <input
        type="checkbox"
        name={props.name}
        defaultChecked={props.initial}
        onChange={(event) => props.onChange?.(event.currentTarget.checked)}
      />
      {props.label}
    </label>
  );
}

export function Copyable({ label, text }: { label: string; text: string }) {
  const field = useRef<HTMLInputElement>(null);
  const [said, setSaid] = useState('');

  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      setSaid('Copied.');
    } catch {
      // Over plain HTTP a page has no clipboard.
      field.current?.select();
      setSaid('Selected: copy it with your keyboard.');
    }
  }

  return (
    <div class="field">
      <div class="copyable">
        <label>
          {label}
          <input ref={field} class="code" readOnly value={text} />
        </label>
        <button type="button" aria-label={`Copy ${label.toLowerCase()}`} onClick={() => void copy()}>
          Copy
        </button>
      </div>
      <p class="quiet" aria-live="polite">
        {said}
      </p>
    </div>
  );
}
