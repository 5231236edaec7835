// The dialog that every one-step change goes through: it rehearses the change, then makes it.

import { requestIds } from '../api.js';
import { fill, h } from '../dom.js';
import { changes, steps, warnings } from '../plan.js';
import { latest } from '../timing.js';
import { button, errorNotice, facts, openDialog, toast } from '../widgets.js';

const typingPauseMs = 250;

const rehearsalView = ({ metadata: m }) => [warnings(m.warnings), changes(m.changes), m.steps && facts([['Cloud calls', steps(m.steps)]])];

/**
 * Asks before a change.
 *
 * - `request(values)` turns the form's values into the request's own fields.
 * - `send(fields, signal)` makes the call. It gets validateOnly, or else a requestId.
 * - `preview(fields, signal)` may add to what the rehearsal shows.
 * - `rehearse: false` is for a call that has no validateOnly.
 */
export function confirmChange({ title, text, inputs, verb, danger, done, request = () => ({}), send, preview, rehearse = true }) {
  const outcome = h('div.stack.outcome', { 'aria-live': 'polite' });
  const submit = h(`button.button.${danger ? 'danger' : 'primary'}`, verb);
  const form = h('form.stack', h('p', text), inputs, outcome, h('footer', button('Close', () => dialog.close()), submit));
  const dialog = openDialog(title, 'confirm', form);
  const fields = () => request(Object.fromEntries(new FormData(form)));
  const requestId = requestIds();
  let rehearsed, sending;

  const rehearsal = latest(async (signal) => {
    const view = await Promise.all([preview?.(fields(), signal), send({ ...fields(), validateOnly: true }, signal).then(rehearsalView)]).catch(errorNotice);
    if (!signal.aborted && !sending) fill(outcome, view);
  }, dialog.signal);
  const check = (delay) => {
    submit.disabled = sending || !form.checkValidity();
    if (rehearse && rehearsed !== JSON.stringify(fields())) rehearsal(delay);
    rehearsed = JSON.stringify(fields());
  };

  form.addEventListener('input', () => check(typingPauseMs));
  form.addEventListener('submit', async (event) => {
    event.preventDefault();
    submit.disabled = sending = true;
    try {
      await send({ ...fields(), requestId: requestId(fields()) });
      dialog.close();
      toast(done);
    } catch (error) {
      fill(outcome, errorNotice(error));
      submit.disabled = sending = false;
    }
  });
  check(0);
  form.querySelector('input[type=number]')?.select();
}
