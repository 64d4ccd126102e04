import type { Locale } from '../locale.js';

export default {
  phrases: {
    on_it: 'Ich kümmere mich darum und sage Bescheid.',
    carrying_on: 'Danke. Ich mache weiter.',
    stopping: 'In Ordnung, ich mache damit nicht weiter.',
    cannot_recall: 'Was schon an Ihr Gerät gegangen ist, lässt sich nicht zurückholen.',
    looking_up: 'Einen Moment, ich sehe nach.',
    working_out: 'Einen Moment, ich rechne das aus.',
    correction: 'Eine Korrektur: Ich habe gesprochen, als wäre das erledigt, kann es aber nicht bestätigen.',
    nothing_done: 'Das konnte ich leider nicht tun.',
    cannot_tell:
      'Bei mir ist leider etwas schiefgegangen, daher kann ich das Ergebnis nicht nennen. Bitte fragen Sie noch einmal.',
    cannot_see: 'Ich kann hier keine Bilder sehen.',
    earlier: 'Zu Ihrer früheren Anfrage.',
    or: 'oder',
    done: 'Erledigt: {steps}.',
    unconfirmed: 'Versucht, aber nicht bestätigt: {steps}.',
    failed: 'Fehlgeschlagen: {steps}.',
    not_done: 'Nicht erledigt: {steps}.',
    needs_permission: 'Dafür brauche ich die Berechtigung {permission}.',
    needs_plugin: '{plugin} könnte helfen, wenn Sie es verbinden.',
    not_heard: 'Das habe ich leider nicht gehört. Bitte sagen Sie es noch einmal.',
    model_failed: 'Bei mir ist leider etwas schiefgegangen. Bitte versuchen Sie es noch einmal.',
    cannot_speak: 'Ich kann gerade leider nicht sprechen.',
    still_there: 'Sind Sie noch da?',
    goodbye: 'Auf Wiederhören.',
    idle_goodbye: 'Ich höre nichts mehr von Ihnen und beende deshalb das Gespräch. Auf Wiederhören.',
    time_up: 'Die Zeit für dieses Gespräch ist leider um, deshalb muss ich es beenden. Auf Wiederhören.',
    balance_empty:
      'Ihr Guthaben ist leer, daher kann ich kein Gespräch beginnen. Laden Sie es auf, dann bin ich da.',
    balance_exhausted:
      'Ihr Guthaben ist aufgebraucht, daher muss ich aufhören. Laden Sie es auf, dann geht es weiter.',
    billing_unreachable:
      'Ich erreiche die Abrechnung gerade nicht und muss aufhören. Bitte versuchen Sie es gleich noch einmal.',
    unavailable: 'Ich bin gerade leider nicht erreichbar. Bitte versuchen Sie es später noch einmal.',
    dashboard_thought: 'Kleine Schritte, jeden Tag, führen weit.',
    suggest_abilities: 'Was kannst du?',
    suggest_planning: 'Hilf mir, meinen Tag zu planen',
    suggest_fact: 'Erzähl mir etwas Interessantes',
  },
  words: {
    yes: 'ja, klar, in Ordnung',
    consent: 'gerne, gern, natürlich, mach das, einverstanden, warum nicht',
    courtesy: 'bitte',
    no: 'nein, nee, jetzt nicht, lieber nicht, abbrechen',
    stop: 'stopp, halt, warte, warten, nicht',
    listening: 'genau, gut, stimmt, verstehe, ach so',
  },
} satisfies Locale;
