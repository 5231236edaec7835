// The fleet at a glance. The search, the filters and the order live in the URL.

import { fill, h } from '../dom.js';
import { needsAttention } from '../facts.js';
import { clusterOf, count, idOf, plural } from '../format.js';
import { press, shortcuts } from '../keys.js';
import { refusal, session } from '../session.js';
import { fleet, onFleet } from '../watch.js';
import { button, empty, notice } from '../widgets.js';
import { perPool } from './memo.js';
import { sorted } from './order.js';
import { summary } from './summary.js';
import { PoolTable } from './table.js';

const views = [
  ['', 'All', () => true],
  ['attention', 'Needs attention', (pool) => needsAttention(pool, fleet.unreachable)],
  ['managed', 'Managed', (pool) => pool.status.managed],
  ['unmanaged', 'Unmanaged', (pool) => !pool.status.managed],
];

const searchText = perPool(({ name, labels = {}, status }) => {
  const pairs = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  return [idOf(name), idOf(clusterOf(name)), status.nativeName, status.state, status.machineTypes, pairs].flat().join(' ').toLowerCase();
});

function matching(query) {
  const [, , inView] = views.find(([id]) => id === query.get('view')) ?? views[0];
  const terms = (query.get('q') ?? '').toLowerCase().split(/\s+/).filter(Boolean);
  const cluster = query.get('cluster');
  return [...fleet.pools.values()].filter((pool) =>
    inView(pool) && (!cluster || idOf(clusterOf(pool.name)) === cluster) && terms.every((term) => searchText(pool).includes(term)));
}

function placeholder() {
  if (!fleet.loaded) return empty('Loading the fleet…');
  if (fleet.pools.size) return empty('No pool matches', h('p', 'Try fewer words, or another filter.'));
  return empty('No node pools yet', h('p', 'Choose New pool to describe one and see what it would cost on each cloud.'));
}

export function fleetPage({ main, query, signal }) {
  const set = (key, value) => {
    if (value) query.set(key, value);
    else query.delete(key);
    history.replaceState(null, '', query.size ? `#/?${query}` : '#/');
    table.el.scrollTop = 0;
    draw();
  };
  const table = new PoolTable((order) => set('sort', order), signal);
  const search = h('input', {
    type: 'search', 'aria-label': 'Search pools', placeholder: 'Search by name, label or machine type', value: query.get('q') ?? '',
    oninput: () => set('q', search.value),
    onkeydown: (event) => {
      if (event.key !== 'ArrowDown' && event.key !== 'Enter') return;
      event.preventDefault();
      table.move(-Infinity);
    },
  });
  const clusters = h('select', { 'aria-label': 'Cluster', onchange: () => set('cluster', clusters.value) },
    h('option', { value: '' }, 'All clusters'),
    [...session.clusters.keys()].map(idOf).map((id) => h('option', { selected: id === query.get('cluster') }, id)));
  const [warnings, overview, tabs, shown, nothing] = ['div.stack', 'div.overview', 'div.tabs', 'span.muted.shown', 'div.nothing'].map((s) => h(s));

  function draw() {
    const pools = matching(query);
    fill(warnings, fleet.unreachable.length > 0 && notice('warn', `No answer from ${fleet.unreachable.map(idOf).join(', ')}`,
      'Pools there are shown as last known, and some may be missing.'));
    fill(overview, summary(pools, fleet.unreachable));
    for (const [i, [id]] of views.entries()) tabs.children[i].ariaPressed = id === (query.get('view') ?? '');
    shown.textContent = `${pools.length === fleet.pools.size ? '' : `${count(pools.length)} of `}${plural(fleet.pools.size, 'pool')}`;
    fill(nothing, !pools.length && placeholder());
    table.show(sorted(pools, query.get('sort') ?? ''), query.get('sort'));
  }

  fill(tabs, views.map(([id, text]) => h('button', { type: 'button', onclick: () => set('view', id) }, text)));
  const create = () => location.assign(clusters.value ? `#/new?${new URLSearchParams({ cluster: clusters.value })}` : '#/new');
  const writable = [...session.clusters.keys()].some((name) => !refusal(name, 'create'));
  document.title = 'Fleet · nodepoold';
  main.classList.add('fleet');
  fill(main,
    h('header.title', h('h1', 'Fleet'), button('New pool', create, { kind: 'primary', refusal: !writable && 'Your role cannot create pools.' })),
    warnings, overview,
    h('section.card.pools', h('div.toolbar', search, clusters, tabs, shown), table.el, nothing));
  shortcuts({ '/': () => search.select(), j: () => table.move(1), k: () => table.move(-1), n: press('New pool') }, signal);
  onFleet(draw, signal);
}
