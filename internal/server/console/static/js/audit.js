// The audit trail, for admins.

import { call } from './api.js';
import { fill, h } from './dom.js';
import { idOf, when, words } from './format.js';
import { targetLink } from './operations.js';
import { session } from './session.js';
import { badge, button, empty, errorNotice, table } from './widgets.js';

const tones = { SUCCEEDED: 'good', FAILED: 'bad', REFUSED: 'bad', CANCEL_REQUESTED: 'warn' };

/** The top-level fields in which two specs differ. */
function changedFields({ oldSpec, newSpec }) {
  if (!oldSpec || !newSpec) return '';
  return Object.keys(session.schemas.spec).filter((key) => JSON.stringify(oldSpec[key]) !== JSON.stringify(newSpec[key])).join(', ');
}

const row = (entry) => [
  h('span.muted.number', when(entry.createTime)), entry.caller, h('strong', words(entry.verb)), entry.target && targetLink(entry.target),
  badge(words(entry.outcome), tones[entry.outcome]), entry.error?.message ?? h('span.mono', entry.node ? idOf(entry.node) : changedFields(entry)),
];

export async function auditPage({ main, signal }) {
  const body = h('section.card.audit');
  const entries = [];
  async function load(pageToken) {
    const { auditEntries = [], nextPageToken } = await call('GET', 'auditEntries', { query: { pageToken }, signal });
    entries.push(...auditEntries);
    const older = (event) => {
      event.target.disabled = true;
      load(nextPageToken).catch((error) => fill(body, errorNotice(error)));
    };
    fill(body, entries.length ? table(['When', 'Who', 'Change', 'Target', 'Outcome', 'Detail'], entries.map(row)) : empty('No changes yet'),
      nextPageToken && h('p.blank', button('Show older', older)));
  }
  document.title = 'Audit trail · nodepoold';
  await load();
  fill(main, h('header.title', h('div', h('nav.crumbs', { 'aria-label': 'Breadcrumbs' }, h('a', { href: '#/operations' }, 'Operations')), h('h1', 'Audit trail'))), body);
}
