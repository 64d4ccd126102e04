import type { ComponentChildren } from 'preact';
import { useId } from 'preact/hooks';

/** A form's control with its label. The control is given the id that the label names. */
export function Labelled({
  label,
  children,
}: {
  label: string;
  children: (id: string) => ComponentChildren;
}) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {children(id)}
    </div>
  );
}
