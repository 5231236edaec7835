// The changes that a pool's page offers. Each carries the etag of the pool as it was shown.

import { call, pathOf } from '../api.js';
import { h } from '../dom.js';
import { clusterOf, idOf, plural, words } from '../format.js';
import { costChange } from '../plan.js';
import { session } from '../session.js';
import { checkbox } from '../widgets.js';
import { confirmChange } from './confirm.js';

const post = (pool, method) => (fields, signal) => call('POST', `${pathOf(pool.name)}:${method}`, { body: { ...fields, etag: pool.etag }, signal });

const input = (label, attributes) => h('label.field', h('span', label), h('input', { autocomplete: 'off', spellcheck: 'false', ...attributes }));

export function resize(pool) {
  const { min = 0, max, mode = 'FIXED' } = pool.size ?? {};
  const plan = ({ desired }, signal) =>
    call('POST', `${pathOf(pool.name)}:plan`, { query: { updateMask: 'size.desired' }, body: { size: { desired } }, signal });
  confirmChange({
    title: `Resize ${idOf(pool.name)}`, verb: 'Resize', done: 'Resize started',
    text: `The pool aims for ${plural(pool.status.targetNodes, 'node')} now.${mode === 'FIXED' ? '' : ' Its autoscaler may move the count again.'}`,
    inputs: input('Nodes', { name: 'desired', type: 'number', required: true, min, max, value: pool.status.targetNodes }),
    request: ({ desired }) => ({ desired: desired === '' ? undefined : Number(desired) }),
    send: post(pool, 'resize'),
    // The rehearsal reports whatever would make the plan fail.
    preview: (fields, signal) => mode === 'FIXED' && plan(fields, signal).then((p) => costChange(p.hourlyCost), () => false),
  });
}

export function roll(pool) {
  const { outdatedNodes } = pool.status;
  const hasVersion = session.clusters.get(clusterOf(pool.name))?.capabilities.fields.some((f) => f.path === 'kubernetesVersion');
  confirmChange({
    title: `Roll ${idOf(pool.name)}`, verb: 'Roll', done: 'Roll started',
    text: `Replaces the outdated nodes (${outdatedNodes ?? 'an unknown number'} now) within the pool's upgrade limits, and stops if new nodes fail.`,
    inputs: [
      checkbox('latestImage', 'Move to the newest image first', 'The newest that the pool’s selector matches.'),
      hasVersion && input('Move to this Kubernetes version first', { name: 'kubernetesVersion', placeholder: `Stay on ${pool.status.kubernetesVersion ?? 'this one'}` }),
    ],
    request: (v) => ({ latestImage: 'latestImage' in v, kubernetesVersion: v.kubernetesVersion?.trim() }),
    send: post(pool, 'roll'),
  });
}

export function adopt(pool) {
  confirmChange({
    title: `Adopt ${idOf(pool.name)}`, verb: 'Adopt', done: 'Pool adopted',
    text: 'nodepoold takes the pool into its care, with a spec derived from the live pool. Nothing is written to the cloud.',
    inputs: checkbox('externalSize', 'An outside autoscaler owns the node count', 'A changed count is then not drift.'),
    request: (v) => ({ externalSize: 'externalSize' in v }),
    send: post(pool, 'adopt'),
  });
}

export function release(pool) {
  confirmChange({
    title: `Release ${idOf(pool.name)}`, verb: 'Release', done: 'Pool released',
    text: 'nodepoold forgets the spec. The pool and its nodes stay in the cloud as they are.',
    send: post(pool, 'release'),
  });
}

export function remove(pool) {
  const id = idOf(pool.name);
  confirmChange({
    title: `Delete ${id}`, verb: 'Delete', done: 'Delete started', danger: true,
    text: `This deletes the pool and its ${plural(pool.status.targetNodes, 'node')} from ${idOf(clusterOf(pool.name))}. It cannot be undone.`,
    inputs: input(['Type ', h('code', id), ' to confirm'], { name: 'confirm', required: true, pattern: id }),
    send: (fields, signal) => call('DELETE', pathOf(pool.name), { query: { ...fields, etag: pool.etag }, signal }),
  });
}

export function repair(pool) {
  confirmChange({
    title: `Repair ${idOf(pool.name)}`, verb: 'Repair', done: 'Repair started',
    text: 'Makes the cloud match the spec again, undoing what others changed there.',
    send: (fields, signal) => call('PATCH', pathOf(pool.name), { query: { ...fields, updateMask: '*', repairDrift: true, etag: pool.etag }, body: pool, signal }),
  });
}

export function removeNode(pool, node) {
  confirmChange({
    title: 'Remove a node', verb: 'Remove', done: 'Node removal started', danger: true,
    text: ['Removes ', h('code', idOf(node.name)), ' from the pool.'],
    inputs: checkbox('shrink', 'Shrink the pool by one', 'Otherwise a new node takes its place.'),
    request: (v) => ({ node: node.name, replace: !('shrink' in v) }),
    send: post(pool, 'deleteNode'),
  });
}

export function confirmCancel({ metadata }, send) {
  confirmChange({
    title: `Cancel this ${words(metadata.verb).toLowerCase()}`, verb: 'Cancel operation', done: 'Cancel requested', danger: true, rehearse: false, send,
    text: 'Nothing is undone: the new spec stays, and applying it again carries out the steps that are left.',
  });
}
