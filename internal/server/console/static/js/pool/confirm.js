// The dialog that every one-step change goes through: it rehearses the change, then makes it.

import { requestIds } from '../api.js';
import { allGiven, consentAskedBy, consentBox, consentsGiven } from '../consents.js';
import { fill, h } from '../dom.js';
import { changes, lostSettings, nodeCounts, steps, warnings } from '../plan.js';
import { latest } from '../timing.js';
import { button, errorNotice, facts, openDialog, toast } from '../widgets.js';

const typingPauseMs = 250;

const rehearsalView = ({ metadata: m }) =>
  [warnings(m.warnings), lostSettings(m.lostSettings), changes(m.changes), facts([nodeCounts(m), m.steps && ['Cloud calls', steps(m.steps)]])];

/**
 * Asks before a change. If the server wants a consent, a checkbox for it appears. It
 * holds for that one request, so it goes when the inputs change.
 *
 * - `request(values)` turns the form's values into the request's own fields.
 * - `send(fields, signal)` makes the call. It gets validateOnly, or else a requestId.
 * - `preview(fields, signal)` may add to what the rehearsal shows.
 * - `rehearse: false` is for a call that has no validateOnly.
 */
export function confirmChange({ title, text, inputs, verb, danger, done, request = () => ({}), send, preview, rehearse = true }) {
  const outcome = h('div.stack.outcome', { 'aria-live': 'polite' });
  const consent = h('div.stack');
  const submit = h(`button.button.${danger ? 'danger' : 'primary'}`, verb);
  const form = h('form.stack', h('p', text), inputs, outcome, consent, h('footer', button('Close', () => dialog.close()), submit));
  const dialog = openDialog(title, 'confirm', form);
  const asked = () => request(Object.fromEntries(new FormData(form)));
  const fields = () => ({ ...asked(), ...consentsGiven(consent) });
  const requestId = requestIds();
  let rehearsed, sending, consentFor;

  const arm = () => {
    submit.disabled = sending || !form.checkValidity() || !allGiven(consent);
  };
  function refused(error) {
    const field = consentAskedBy[error.reason];
    if (field && !form.elements[field]) consent.append(consentBox(field));
    fill(outcome, errorNotice(error));
    arm();
  }

  const rehearsal = latest(async (signal) => {
    const current = () => !signal.aborted && !sending;
    await Promise.all([preview?.(fields(), signal), send({ ...fields(), validateOnly: true }, signal).then(rehearsalView)])
      .then((view) => current() && fill(outcome, view), (error) => current() && refused(error));
  }, dialog.signal);
  const check = (delay) => {
    if (consentFor !== JSON.stringify(asked())) fill(consent);
    consentFor = JSON.stringify(asked());
    arm();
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
      sending = false;
      refused(error);
    }
  });
  check(0);
  form.querySelector('input[type=number]')?.select();
}
