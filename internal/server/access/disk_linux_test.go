package access_test

import (
	"math"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func TestADiskThatTakesNoWrites(t *testing.T) {
	server := startChild(t)
	awaitReadiness := func(want int) {
		t.Helper()
		for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
			if got, _ := server.fetch(http.MethodGet, "/readyz", "", nil); got == want {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("/readyz gives %d, want %d", got, want)
			}
		}
	}
	server.create(server.as("grpc", "root"), gke, "before")
	awaitReadiness(http.StatusOK)
	for _, protocol := range []string{"grpc", "rest"} {
		c := server.as(protocol, "root")
		server.limit(unix.RLIMIT_FSIZE, 0)
		awaitReadiness(http.StatusServiceUnavailable)
		refused(t, errOf(c.CreateNodePool(t.Context(), &pb.CreateNodePoolRequest{Parent: gke, NodePoolId: protocol, NodePool: server.Spec(small)})), problem.StoreUnavailable)
		must(t, errOf(c.GetNodePool(t.Context(), &pb.GetNodePoolRequest{Name: gke + "/nodePools/before"})))
		server.limit(unix.RLIMIT_FSIZE, math.MaxUint64)
		awaitReadiness(http.StatusOK)
		server.create(c, gke, protocol)
	}
}
