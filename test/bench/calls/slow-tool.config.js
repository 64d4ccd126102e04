// Ava's config file in the case `tool`.
import { setTimeout as sleep } from 'node:timers/promises';

export default {
  tools: {
    look_up_order: {
      description: "Finds the caller's latest order",
      readOnly: true,
      execute: () => sleep(5000, { status: 'shipped' }),
    },
  },
};
