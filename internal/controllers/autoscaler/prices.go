package autoscaler

import (
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// hourlyPrice returns what one more node costs on average, in no currency if that is unknown.
func (g Group) hourlyPrice() (amount float64, currency string) {
	// Enough nodes for a mix of spot and on-demand ones to show.
	const nodes = 1000
	if cost := plan.HourlyCost(g.Pool.GetCurrent().GetResolution(), nodes); cost != nil {
		return plan.Approximate(cost) / nodes, cost.GetCurrency()
	}
	return 0, ""
}

// currencyOf returns that of the first group with a price. The client compares bare
// numbers, so a price in another currency counts as unknown.
func currencyOf(groups []Group) string {
	for _, g := range groups {
		if _, currency := g.hourlyPrice(); currency != "" {
			return currency
		}
	}
	return ""
}

// NodePrice returns what a node of one of a cluster's groups costs an hour.
func (m *Manager) NodePrice(cluster string, g Group) (float64, error) {
	amount, currency := g.hourlyPrice()
	if currency == "" || currency != currencyOf(m.Groups(cluster)) {
		return 0, problem.New(problem.NotFound, "no price is known for %s in the currency of the cluster's other groups", g.Name())
	}
	return amount, nil
}

// PodPrice returns what a pod costs an hour in the group where that is least. It pays for
// as much of a node as it takes of the resource that it needs most.
func (m *Manager) PodPrice(cluster string, pod *corev1.Pod) (float64, error) {
	var vcpus, memory float64
	gpus := map[corev1.ResourceName]float64{}
	for _, container := range pod.Spec.Containers {
		asked := container.Resources.Requests
		vcpus, memory = vcpus+asked.Cpu().AsApproximateFloat64(), memory+asked.Memory().AsApproximateFloat64()/(1<<30)
		for name, amount := range asked {
			if strings.HasSuffix(string(name), "/gpu") && !amount.IsZero() {
				gpus[name] += float64(amount.Value())
			}
		}
	}
	groups, least := m.Groups(cluster), math.Inf(1)
	wanted := currencyOf(groups)
	for _, g := range groups {
		amount, currency := g.hourlyPrice()
		t := g.Machine()
		own := gpus[corev1.ResourceName(adapters.GPUResource(t.GetGpu()))]
		if currency == "" || currency != wanted || t.GetVcpus() == 0 || t.GetMemoryGib() == 0 || (len(gpus) > 0 && (t.GetGpu() == nil || own == 0)) {
			continue
		}
		least = min(least, amount*max(vcpus/float64(t.GetVcpus()), memory/t.GetMemoryGib(), own/float64(max(t.GetGpu().GetCount(), 1))))
	}
	if math.IsInf(least, 1) {
		return 0, problem.New(problem.NotFound, "no group of %s with a known price has what the pod asks for", cluster)
	}
	return least, nil
}
