// Suggestions for the form's inputs, from the cluster's catalog.

import { list, pathOf } from '../api.js';
import { fill, h, newId } from '../dom.js';
import { shapeText } from '../facts.js';
import { money } from '../format.js';

const describe = (type) => [type.flex ? 'cut to size' : shapeText(type), type.hourlyPrice && `${money(type.hourlyPrice)} per hour`].filter(Boolean).join(' · ');

// Each gives [value, label] pairs.
const sources = {
  'shape.machineTypes': ({ types }) => types.filter((t) => !t.gpuAttached).map((t) => [t.name, describe(t)]),
  'shape.gpu.model': ({ types }) => types.map((t) => [t.gpu?.model]),
  'image.os.family': ({ images }) => images.map((i) => [i.os?.family]),
  'image.os.version': ({ images }) => images.map((i) => [i.os?.version, i.os?.family]),
  'image.name': ({ images }) => images.filter((i) => i.source === 'PUBLIC').map((i) => [i.name]),
  'image.id': ({ images }) => images.map((i) => [i.id, i.name]),
  'allocation.zones': ({ cluster }) => (cluster.zones ?? []).map((zone) => [zone]),
  kubernetesVersion: ({ cluster }) => [[cluster.kubernetesVersion, 'the control plane’s']],
};

/** Returns <datalist>s that fill once the catalog has come, and `idFor`, which gives a path's. */
export function catalogLists(cluster, signal) {
  const lists = new Map(Object.keys(sources).map((path) => [path, h('datalist', { id: newId() })]));
  // Without a catalog the inputs still take text, and the plan says what is wrong with the cloud.
  const read = (field) => list(`${pathOf(cluster.name)}/${field}`, field, signal).catch(() => []);
  Promise.all([read('machineTypes'), read('images')]).then(([types, images]) => {
    for (const [path, el] of lists) {
      const options = new Map(sources[path]({ cluster, types, images }).filter(([value]) => value));
      fill(el, [...options].map(([value, label]) => h('option', { value, label })));
    }
  });
  return { el: [...lists.values()], idFor: (path) => lists.get(path)?.id };
}
