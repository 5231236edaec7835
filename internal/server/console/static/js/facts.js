// What follows from a pool's fields. The API leaves out those at their default.

import { clusterOf } from './format.js';

export const hasCondition = (pool, type) => (pool.status.conditions ?? []).some((c) => c.type === type);

export const isStale = (pool, unreachable) => hasCondition(pool, 'STALE') || (unreachable.length > 0 && unreachable.includes(clusterOf(pool.name)));

export const needsAttention = (pool, unreachable) =>
  ['DEGRADED', 'MISSING'].includes(pool.status.state) || Boolean(pool.status.drift ?? pool.status.conditions) || isStale(pool, unreachable);

/** The share of a pool's target that is bought as spot, 0 to 1; undefined if unknown. */
export function spotShare({ status, allocation = {} }) {
  const type = status.capacityType ?? allocation.capacityType;
  if (type !== 'MIXED') return type === 'SPOT' ? 1 : 0;
  if (allocation.onDemandPercent === undefined || !status.targetNodes) return undefined;
  const aboveBase = Math.max(0, status.targetNodes - (allocation.onDemandBase ?? 0));
  return (aboveBase - Math.ceil((aboveBase * allocation.onDemandPercent) / 100)) / status.targetNodes;
}

/** A shape in a few words; empty if it only names machine types. */
export function shapeText({ vcpus, memoryGib, gpu, architecture } = {}) {
  return [
    vcpus && `${vcpus} vCPU`, memoryGib && `${memoryGib} GiB`,
    gpu && `${gpu.count ?? 1}× ${gpu.model ?? 'GPU'}`, architecture === 'ARM64' && 'Arm',
  ].filter(Boolean).join(' · ');
}

/** Adds pools up. Costs stay apart by currency, and `unpriced` counts the pools left out of them. */
export function totals(pools) {
  const sum = { pools: 0, ready: 0, target: 0, spot: 0, unpriced: 0 };
  const costs = new Map();
  for (const pool of pools) {
    const { readyNodes = 0, targetNodes = 0, hourlyCost } = pool.status;
    sum.pools++;
    sum.ready += readyNodes;
    sum.target += targetNodes;
    sum.spot += (spotShare(pool) ?? 0) * targetNodes;
    if (hourlyCost) costs.set(hourlyCost.currency, (costs.get(hourlyCost.currency) ?? 0) + Number(hourlyCost.amount));
    else sum.unpriced++;
  }
  return { ...sum, costs: [...costs.keys()].sort().map((currency) => ({ currency, amount: costs.get(currency) })) };
}
