import { defineConfig, defineTool } from 'ava';
import { z } from 'zod';

/** Stands in for the clinic's database: the patient who has each time, if any. A worker process has its own copy. */
const schedule = new Map<string, string | undefined>([
  ['Monday 09:30', undefined],
  ['Tuesday 14:00', 'patient-2077'],
  ['Thursday 11:15', undefined],
]);

const timesOf = (patient?: string) => [...schedule.keys()].filter((time) => schedule.get(time) === patient);

/** The patient comes from the widget token, so neither the page nor the model can choose another. */
const toolsFor = (patient: string) => ({
  list_appointments: defineTool({
    description: "The patient's own appointments",
    readOnly: true,
    execute: () => ({ appointments: timesOf(patient) }),
  }),
  find_free_times: defineTool({
    description: 'The times that can be booked in the coming week',
    readOnly: true,
    execute: () => ({ times: timesOf(undefined) }),
  }),
  book_appointment: defineTool({
    description: 'Book a free time that the patient has agreed to',
    parameters: z.object({ time: z.string().describe('Exactly as find_free_times gave it') }),
    execute({ time }) {
      if (!timesOf(undefined).includes(time)) return { error: 'That time is not free.' };
      schedule.set(time, patient);
      return { success: true, booked: time };
    },
  }),
});

export default defineConfig({ tools: ({ userId }) => (userId ? toolsFor(userId) : {}) });
