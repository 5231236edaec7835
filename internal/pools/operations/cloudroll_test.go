package operations

import (
	"testing"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// The emulators end a roll the moment that a launch fails. GKE keeps trying.
func TestCordonsOfACloudRollFollowItsNewNodes(t *testing.T) {
	for name, c := range map[string]struct {
		newNodes    []pb.Node_State
		unavailable int32
		// keeps says that the cordons would outlast a stop of the operation.
		cordons, keeps bool
	}{
		"the surge node boots":           {[]pb.Node_State{pb.Node_CREATING}, 0, true, true},
		"the surge node fails":           {[]pb.Node_State{pb.Node_FAILED}, 0, false, false},
		"a later surge node fails":       {[]pb.Node_State{pb.Node_READY, pb.Node_FAILED}, 0, true, true},
		"with no surge, a node boots":    {[]pb.Node_State{pb.Node_CREATING}, 1, false, true},
		"with no surge, one has come up": {[]pb.Node_State{pb.Node_READY}, 1, true, true},
	} {
		all := []*pb.Node{{NativeId: "old", State: pb.Node_READY, Outdated: new(true)}}
		for _, s := range c.newNodes {
			all = append(all, &pb.Node{State: s})
		}
		cordons := cordonsNow(all, &pb.Upgrade{MaxUnavailable: &c.unavailable})
		keeps := stillRolling(&state.Native{CordonedForRoll: true}, &adapters.Pool{Phase: adapters.Updating}, all)
		if cordons != c.cordons || keeps != c.keeps {
			t.Errorf("%s: cordons %t and keeps them %t, want %t and %t", name, cordons, keeps, c.cordons, c.keeps)
		}
	}
}
