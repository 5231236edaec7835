package bench

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/test/autoscaler"
)

// BenchmarkAutoscalerLoop makes one loop's calls as cluster-autoscaler does, one after
// the other: one for each Node, and three for each group.
func BenchmarkAutoscalerLoop(b *testing.B) {
	const cluster, groups, size, loops = "clusters/ess-demo", 100, 50, 7
	c, ctx := emulate(b, "--delay 0s"), b.Context()
	c.config.Clusters = slices.DeleteFunc(c.config.Clusters, func(c *configpb.Cluster) bool { return "clusters/"+c.GetName() != cluster })
	// With no sync among the loops, any cloud call is theirs.
	c.config.Clusters[0].AutoscalerSubject, c.config.SyncInterval = "cert:bench", durationpb.New(time.Hour)
	s := c.serve(sqlite(b))
	each(b, groups, groups, func(i int) error {
		return s.finish(s.CreateNodePool(ctx, &pb.CreateNodePoolRequest{Parent: cluster, NodePoolId: fmt.Sprint("group-", i), NodePool: &pb.NodePool{
			Shape: &pb.Shape{Vcpus: 4, MemoryGib: 16}, Size: &pb.Size{Mode: pb.Size_EXTERNAL, Desired: new(int32(size)), Max: new(int32(2 * size))},
		}}))
	})
	var nodes []autoscaler.Node
	for i := range groups {
		reply, err := s.ListNodes(ctx, &pb.ListNodesRequest{Parent: fmt.Sprint(cluster, "/nodePools/group-", i), PageSize: size})
		must(b, err)
		for _, node := range reply.GetNodes() {
			sent := autoscaler.Node{ProviderID: node.GetProviderId(), Name: node.GetNativeId(), Labels: map[string]string{}, Annotations: map[string]string{}}
			for n := range 20 {
				sent.Labels[fmt.Sprint("example.com/label-", n)], sent.Annotations[fmt.Sprint("example.com/annotation-", n%5)] = "a-value", "a-value"
			}
			nodes = append(nodes, sent)
		}
	}
	want(b, "nodes", len(nodes), groups*size)
	// The controller reads each new group once more after its create has ended.
	for c.takeCalls(); ; {
		if time.Sleep(10 * time.Second); len(c.takeCalls()) == 0 {
			break
		}
	}

	client, cpu := autoscaler.Client{Conn: s.dial()}, s.cpu()
	var took []time.Duration
	for range loops {
		var view autoscaler.View
		took = append(took, timed(func() {
			var err error
			view, err = client.Look(ctx, nodes)
			must(b, err)
			for _, g := range view.Groups {
				_, err = client.Template(ctx, g.ID)
				must(b, err)
			}
		}))
		want(b, "groups", len(view.Groups), groups)
		for i, node := range nodes {
			group := fmt.Sprint(cluster, "/nodePools/group-", i/size)
			want(b, "a node's group", view.GroupOf[node.ProviderID], group)
			want(b, "its instances", len(view.Instances[group]), size)
		}
	}
	want(b, "cloud calls", len(c.takeCalls()), 0)
	figure("no cloud call, and %.0f ms of the server's CPU a loop", ms(s.cpu()-cpu)/loops)
	bare := autoscaler.Client{Conn: startServer(b, []string{bareVariable + "={}"}, os.Args[0]).dial()}
	var floor []time.Duration
	for range loops {
		floor = append(floor, timed(func() {
			for _, node := range nodes {
				_, err := bare.GroupOf(ctx, node)
				must(b, err)
			}
		}))
	}
	figure("bare grpc-go takes %.0f ms to answer the calls for the Nodes with nothing", ms(median(floor)))
	atMost(b, "ms for a loop over 5,000 nodes in 100 groups", ms(median(took)), 1000)
}
