// Small pieces that several pages show.

import { pathOf } from './api.js';
import { h, prose } from './dom.js';
import { money, words } from './format.js';
import { providerName, session } from './session.js';

const tones = {
  READY: 'good', DONE: 'good', CREATING: 'busy', UPDATING: 'busy', RUNNING: 'busy', DELETING: 'busy',
  DEGRADED: 'warn', NOT_READY: 'warn', MISSING: 'bad', FAILED: 'bad',
};

export const toneOf = (name) => tones[name] ?? 'idle';

export const state = (name) => h(`span.state.${toneOf(name)}`, words(name ?? 'UNKNOWN'));

export const badge = (text, tone = 'idle', title = undefined) => h(`span.badge.${tone}`, { title }, text);

/** The attributes that give an element its provider's colour. */
export const tinted = (provider) => ({ 'data-cloud': provider, vars: { cloud: session.providers.get(provider)?.color ?? 'var(--muted)' } });

export const cloud = (provider, text = providerName(provider)) => h('span.cloud', { ...tinted(provider), title: providerName(provider) }, text);

export const cost = (m) => (m ? h('span.number', money(m)) : h('span.muted', money(m)));

export const linkTo = (name) => `#/${pathOf(name)}`;

export function meter(done, total, tone = done >= total ? 'good' : 'busy') {
  return h(`span.meter.${tone}`, { 'aria-hidden': 'true', vars: { share: total ? Math.min(1, done / total) : 0 } });
}

export const notice = (tone, title, ...body) => h(`div.notice.${tone}`, { role: tone === 'bad' ? 'alert' : undefined }, title && h('strong', title), h('div', body));

export const errorNotice = (error) => notice('bad', error.reason && words(error.reason), prose(error.message));

export const card = (title, ...body) => h('section.card', h('header', h('h2', title)), body);

export const empty = (title, ...body) => h('div.empty', h('h2', title), body);

export const table = (headings, rows) =>
  h('table', h('thead', h('tr', headings.map((text) => h('th', { scope: 'col' }, text)))), h('tbody', rows.map((cells) => h('tr', cells.map((c) => h('td', c))))));

/** A list of [term, ...description]; falsy entries are left out. */
export const facts = (rows) => h('dl.facts', rows.filter(Boolean).map(([term, ...body]) => [h('dt', term), h('dd', body)]));

export const stat = (label, value, note) => h('div.stat', h('div.label', label), h('div.value', value), h('div.note', note));

/** A button. With `refusal` it stays in place and in the tab order, does nothing, and says why. */
export function button(text, onclick, { kind = '', refusal, key = text } = {}) {
  return h(`button.button.${kind}`, {
    type: 'button', 'data-key': key, title: refusal || undefined, 'aria-disabled': refusal ? 'true' : undefined, onclick: refusal ? undefined : onclick,
  }, text);
}

export function checkbox(name, label, hint) {
  return h('label.check', h('input', { type: 'checkbox', name }), h('span', label, hint && h('span.hint', hint)));
}

/** Opens a modal dialog. Its signal aborts when it closes, which leaving the page also does. */
export function openDialog(title, kind, ...body) {
  const open = new AbortController();
  const dialog = h(`dialog.${kind}`, { 'aria-label': title }, h('h2', title), body);
  dialog.addEventListener('close', () => {
    open.abort();
    dialog.remove();
  });
  addEventListener('hashchange', () => dialog.close(), { signal: open.signal });
  document.body.append(dialog);
  dialog.showModal();
  return { close: () => dialog.close(), signal: open.signal };
}

/** Confirms something briefly, also to a screen reader. */
export function toast(text) {
  const el = h('div.toast', text);
  document.querySelector('.toasts').append(el);
  setTimeout(() => el.remove(), 4000);
}
