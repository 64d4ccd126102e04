import { z } from 'zod';
import { END_CALL } from '../../protocol/call-control.js';
import type { UserInput } from '../input/user-input.js';
import { internalTool, type InternalTool } from './plan-tools.js';

/** The tool with which the model hangs up. It is no action: it has no step, and is not in the ledger. */
export function endCallTool(mayEnd: (input: UserInput) => boolean): InternalTool {
  return internalTool({
    name: END_CALL,
    description:
      'Hangs up. Call it once the conversation is over, as when the user says goodbye or asks to end the call, and ' +
      'never while you wait for an answer. Say a short goodbye in the same reply.',
    input: z.object({}),
    isOffered: ({ input }) => !input.fromServer && mayEnd(input),
    // It runs only beside other calls. A reply that calls nothing else is the turn's last.
    run(_, turn) {
      turn.endCall ??= { isGoodbyeSaid: false };
      return (
        'The call will end after your next reply, unless that ends in a question. Tell the user the other outcomes. ' +
        'The server then says goodbye.'
      );
    },
  });
}
