// One pool's page.

import { call, pathOf } from '../api.js';
import { fill, h, prose } from '../dom.js';
import { isStale, spotShare } from '../facts.js';
import { clusterOf, count, idOf, percent, plural, when, words } from '../format.js';
import { press, shortcuts } from '../keys.js';
import { operationList } from '../operations.js';
import { refusal, session } from '../session.js';
import { fleet, onFleet } from '../watch.js';
import { badge, button, card, cloud, cost, empty, facts, linkTo, notice, stat, state, table } from '../widgets.js';
import { adopt, release, remove, repair, resize, roll } from './actions.js';
import { nodeList } from './nodes.js';
import { specTable } from './spec.js';

const NOT_FOUND = 5;
const vouchers = { VM: 'counted by running VMs', CLOUD: 'as the cloud reports', KUBERNETES: 'as Kubernetes reports' };

export function breadcrumbs(name, ...rest) {
  const cluster = idOf(clusterOf(name));
  return h('nav.crumbs', { 'aria-label': 'Breadcrumbs' }, h('a', { href: '#/' }, 'Fleet'), h('a', { href: `#/?${new URLSearchParams({ cluster })}` }, cluster), rest);
}

function buttons(pool) {
  const action = (text, verb, run, kind, otherRefusal) => button(text, () => run(pool), { kind, refusal: refusal(pool.name, verb) || otherRefusal });
  if (!pool.status.managed) return action('Adopt', 'adopt', adopt, 'primary');
  return [
    action('Resize', 'resize', resize, 'primary'),
    action('Edit', 'update', () => location.assign(`${linkTo(pool.name)}/edit`)),
    action('Roll', 'roll', roll),
    action('Release', 'release', release),
    action('Delete', 'delete', remove, 'risky', pool.deletionProtection && 'Deletion protection is on. Edit the pool to turn it off.'),
  ];
}

function troubles(pool) {
  const { conditions = [], drift, managed, observeTime } = pool.status;
  const repairButton = () => managed && button('Repair', () => repair(pool), { refusal: refusal(pool.name, 'update') });
  return [
    isStale(pool, fleet.unreachable) && notice('warn', 'This may be out of date', `The cloud was last heard on this pool: ${when(observeTime)}. `,
      conditions.find((c) => c.type === 'STALE')?.message),
    conditions.filter((c) => c.type !== 'STALE').map((c) => (c.type === 'FELL_BACK'
      ? notice('warn', 'Running on demand, not on spot', h('p', prose(c.message)), repairButton())
      : notice('bad', [c.type, c.reason].filter(Boolean).map(words).join(' · '), prose(c.message)))),
    pool.status.state === 'MISSING' && notice('bad', 'The pool is gone from the cloud', h('p', 'Nobody asked nodepoold to delete it. A repair makes it again.'), repairButton()),
    drift && h('section.card.drift', h('header', h('h2', 'Drift'), h('span.muted', 'Someone changed the pool in the cloud.'), repairButton()),
      table(['Field', 'Wanted', 'Found in the cloud'], drift.map((d) => [h('span.mono', d.field), d.wanted ?? 'unset', h('span.text.warn', d.found ?? 'unset')]))),
  ];
}

function heading(pool) {
  const s = pool.status;
  const cluster = session.clusters.get(clusterOf(pool.name));
  const share = spotShare(pool);
  const unknown = h('span.muted', 'unknown');
  return [
    h('header.title',
      h('div', breadcrumbs(pool.name), h('div.name', h('h1', idOf(pool.name)), state(s.state), !s.managed && badge('Unmanaged'), pool.deletionProtection && badge('Protected'))),
      h('div.actions', buttons(pool))),
    troubles(pool),
    h('section.card.stats', { 'aria-label': 'Totals' },
      stat('Nodes ready', [count(s.readyNodes ?? 0), h('span.muted', ` / ${count(s.targetNodes ?? 0)}`)], vouchers[s.readinessSource]),
      stat('Outdated nodes', s.outdatedNodes === undefined ? unknown : count(s.outdatedNodes), s.outdatedNodes > 0 ? 'a roll replaces them' : s.outdatedNodes === 0 && 'all match the spec'),
      stat('Spot share', share === undefined ? unknown.cloneNode(true) : percent(share), 'of the target'),
      stat('Cost per hour', cost(s.hourlyCost), s.hourlyCost ? 'machines only' : 'no price is known'),
      stat('Cloud', cloud(cluster?.provider), cluster?.region)),
  ];
}

const identity = ({ status: s, createTime, updateTime }) => facts([
  s.nativeName && ['Name', h('span.mono', s.nativeName)], s.nativeId && ['ID', h('span.mono', s.nativeId)], s.backing && ['Kind', words(s.backing)],
  ...(s.natives ?? []).filter((n) => n.role !== 'CURRENT').map((n) => [words(n.role), h('span.mono', n.nativeId), h('span.hint', plural(n.nodes ?? 0, 'node'))]),
  createTime && ['Created', when(createTime)], updateTime && ['Spec changed', when(updateTime)],
]);

export async function poolPage({ main, name, signal }) {
  const gone = (title) => fill(main, empty(title, h('p.mono', name), h('a', { href: '#/' }, 'Back to the fleet')));
  document.title = `${idOf(name)} · nodepoold`;
  // A pool that was just made may not have come through the watch yet.
  let pool = fleet.pools.get(name) ?? await call('GET', pathOf(name), { signal }).catch((error) => {
    if (error.code !== NOT_FOUND) throw error;
  });
  if (!pool) return gone('There is no such pool');

  const exists = new AbortController();
  const active = AbortSignal.any([signal, exists.signal]);
  const nodes = nodeList(() => pool, active);
  const operations = operationList(name, active);
  const [top, spec, native] = [h('div.stack'), h('div'), h('div.padded')];
  fill(main, top, h('div.columns',
    h('div.stack', card('Spec', spec), card('In the cloud', native)),
    h('div.stack', card('Operations', operations.el), card('Nodes', nodes.el))));
  shortcuts({ e: press('Edit'), r: press('Resize') }, active);

  let watched, shown;
  return onFleet(() => {
    if (watched && !fleet.pools.has(name)) {
      exists.abort();
      return gone('This pool is gone');
    }
    watched = fleet.pools.has(name);
    pool = fleet.pools.get(name) ?? pool;
    const seen = JSON.stringify([pool, fleet.unreachable]);
    if (seen === shown) return undefined;
    if (shown) [nodes, operations].forEach((part) => part.refresh());
    shown = seen;
    fill(top, heading(pool));
    fill(spec, specTable(pool));
    return fill(native, identity(pool));
  }, active);
}
