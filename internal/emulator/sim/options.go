package sim

import (
	"strconv"
	"time"
)

const (
	// MaxClusters is what the emulated networks have addresses for.
	MaxClusters = 250
	// MaxForeignNodes is the largest pool that every cloud allows.
	MaxForeignNodes = 1000
)

// Options tune every emulated cloud alike.
type Options struct {
	// Delay is how long a node takes to come up. Other asynchronous work
	// takes a fraction of it.
	Delay time.Duration
	// Latency is added to every call.
	Latency time.Duration
	// Clouds are the providers to emulate; none means all.
	Clouds []string
	// Clusters is how many demo clusters each cloud has, up to MaxClusters;
	// 0 means 1.
	Clusters int
	// ForeignPools is how many pools each demo cluster starts with, as if
	// another tool had made them.
	ForeignPools int
	// ForeignNodes is the size of each foreign pool, up to MaxForeignNodes;
	// 0 leaves it to the cloud.
	ForeignNodes int
}

// DemoName names a cloud's demo clusters, counted from 0: demo, demo-2, demo-3...
func DemoName(index int) string {
	if index == 0 {
		return "demo"
	}
	return "demo-" + strconv.Itoa(index+1)
}
