package proof

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// TestOutage runs alone, so that every goroutine that it finds is its own.
func TestOutage(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Run("clouds", func(t *testing.T) {
		for i, provider := range providers {
			for j, kind := range []sim.Kind{sim.Down, sim.Hang} {
				if *long || (i+j+int(*seed%2))%2 == 0 {
					t.Run(provider+"/"+string(kind), func(t *testing.T) {
						t.Parallel()
						outage(t, provider, kind)
					})
				}
			}
		}
	})
	var leaks error
	defer func() { must(t, leaks) }()
	await(t, "the goroutines to end", func() bool { leaks = goleak.Find(before); return leaks == nil })
}

func outage(t *testing.T, provider string, kind sim.Kind) {
	all := adaptertest.Start(t, "", adaptertest.Options{Config: func(c *configpb.Config) { unhurried(c); c.SyncInterval = durationpb.New(time.Second) }})
	h := all.On(t, provider)
	h.Create(poolID, small)
	// More operations than the cloud has workers are left waiting on it.
	h.Fault(sim.Fault{Kind: sim.Busy})
	var stuck []*longrunningpb.Operation
	for i := range 20 {
		stuck = append(stuck, h.Begin(h.CreateRequest(fmt.Sprint("p", i), small, `{"size":{"desired":0}}`)))
	}
	h.Fault(sim.Fault{Kind: kind})
	for range 10 {
		brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		if _, err := h.API.GetNodePool(brief, &pb.GetNodePoolRequest{Name: h.Name(poolID), Refresh: true}); err == nil {
			t.Error("a refresh passed off what it remembers as fresh")
		}
		cancel()
	}

	await(t, "just that cloud to be unreachable", func() bool {
		list, err := h.API.ListNodePools(t.Context(), &pb.ListNodePoolsRequest{Parent: "clusters/-"})
		must(t, err)
		return slices.Equal(list.GetUnreachable(), []string{h.Cluster})
	})
	status := h.Get(poolID).GetStatus()
	if status.GetReadyNodes() != 3 || !slices.ContainsFunc(status.GetConditions(), func(c *pb.Condition) bool { return c.GetType() == pb.Condition_STALE }) {
		t.Errorf("want the last known status, marked stale: %v", status)
	}
	for _, other := range providers {
		if other != provider {
			healthy := all.On(t, other)
			healthy.Create(poolID, small)
		}
	}
	for _, op := range stuck {
		if latest := h.Latest(op); latest.GetDone() {
			t.Errorf("an operation did not wait for the cloud: %v", latest)
		}
	}
}

// TestAnAccountThatHangsHoldsUpNoOther has two accounts of one cloud. Every call
// of the first is held until the second's resize has ended.
func TestAnAccountThatHangsHoldsUpNoOther(t *testing.T) {
	adaptertest.Simulate(t, func(t *testing.T) {
		hung := adaptertest.Start(t, "tke", adaptertest.Options{Clusters: 2, Config: func(c *configpb.Config) {
			// An account is known by where its credentials come from.
			credentials, own := c.GetClusters()[1].GetTke().GetCredentials(), filepath.Join(t.TempDir(), "id")
			must(t, os.Link(credentials.GetSecretId().GetFile(), own))
			credentials.SecretId = &configpb.Secret{Source: &configpb.Secret_File{File: own}}
		}})
		if accounts := len(hung.Daemon.Service.Clusters().Accounts()); accounts != 2 {
			t.Fatalf("the config makes %d accounts", accounts)
		}
		healthy := hung.On(t, "tke")
		healthy.Cluster += "-2"
		healthy.Create(poolID, small)
		var held atomic.Int32
		release := make(chan struct{})
		defer close(release)
		hung.Emulator.Intercept(func(call sim.Call, _ func()) (drop bool) {
			if call.Action == "CreateClusterNodePool" {
				held.Add(1)
				<-release
			}
			return false
		})
		for i := range 40 {
			hung.Begin(hung.CreateRequest(fmt.Sprint("p", i), small))
		}
		await(t, "the first account's turns to be taken", func() bool { return held.Load() >= 16 })
		healthy.Resize(poolID, 6)
		// A call that had timed out would have let another be made.
		if n := held.Load(); n != 16 {
			t.Errorf("the resize ended only after %d calls of the other account", n)
		}
	})
}
