package proof

import (
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// change is a row of the crash matrix.
type change struct {
	name string
	// only lists the clouds that have such a change; nil means all.
	only []string
	// prepare sets the scene, and returns the request to disturb.
	prepare func(*trial) proto.Message
}

const (
	poolID = "a"
	ubuntu = `{"image":{"os":{"family":"ubuntu"}}}`
	edit   = `{"labels":{"team":"ml"},"taints":[{"key":"k","effect":"NO_SCHEDULE"}],"tags":{"owner":"ml"},"size":{"desired":6}}`
	// burstable makes an OKE pool an instance pool, which has calls of its own.
	burstable = `{"shape":{"vcpus":4,"memoryGib":16,"cpuBaseline":"BASELINE_1_2"}}`
)

// needsNewPool is a change that the cloud cannot make in place. ESS has none.
var needsNewPool = map[string]string{"tke": `{"shape":{"vcpus":8,"memoryGib":32}}`, "oke": burstable, "gke": `{"allocation":{"capacityType":"SPOT"}}`}

var changes = append(append(poolChanges("", nil, small), poolChanges("instance pool ", []string{"oke"}, small, burstable)...),
	change{"replace", []string{"tke", "oke", "gke"}, func(tr *trial) proto.Message {
		tr.do(tr.CreateRequest(poolID, small))
		req := tr.UpdateRequest(poolID, "*", small, needsNewPool[tr.Provider])
		req.AllowReplace, req.AllowDisruption = true, true
		return req
	}},
	change{"fall back", nil, func(tr *trial) proto.Message {
		tr.Fault(sim.Fault{Kind: sim.StockOut, MachineType: tr.Plan(poolID, small).GetMachineTypes()[0]})
		return tr.CreateRequest(poolID, small)
	}},
	change{"add-ons", []string{"gke"}, func(tr *trial) proto.Message {
		cluster := &pb.Cluster{Name: tr.Cluster, Gke: &pb.GkeAddons{}}
		must(tr.T, protojson.Unmarshal([]byte(`{"rayOperator":{"enabled":true},"datapathObservability":{"enableRelay":true}}`), cluster.GetGke()))
		return &pb.UpdateClusterRequest{Cluster: cluster}
	}},
)

// poolChanges returns the changes that any pool can have.
func poolChanges(prefix string, only []string, spec ...string) []change {
	existing := func(name string, request func(*trial) proto.Message) change {
		return change{prefix + name, only, func(tr *trial) proto.Message {
			tr.do(tr.CreateRequest(poolID, spec...))
			return request(tr)
		}}
	}
	resize := func(desired int32) func(*trial) proto.Message {
		return func(tr *trial) proto.Message {
			return &pb.ResizeNodePoolRequest{Name: tr.Name(poolID), Desired: &desired, AllowDisruption: true}
		}
	}
	deleteNode := func(replace bool) func(*trial) proto.Message {
		return func(tr *trial) proto.Message {
			return &pb.DeleteNodeRequest{Name: tr.Name(poolID), Node: tr.Nodes(poolID)[0].GetName(), Replace: replace, AllowDisruption: true}
		}
	}
	return []change{
		{prefix + "create", only, func(tr *trial) proto.Message { return tr.CreateRequest(poolID, spec...) }},
		existing("update", func(tr *trial) proto.Message { return update(tr, "", edit) }),
		existing("grow", resize(6)),
		existing("shrink", resize(0)),
		existing("delete", func(tr *trial) proto.Message {
			return &pb.DeleteNodePoolRequest{Name: tr.Name(poolID), AllowDisruption: true}
		}),
		existing("delete a node", deleteNode(false)),
		existing("replace a node", deleteNode(true)),
		existing("roll", roll),
	}
}

func update(tr *trial, mask, spec string) *pb.UpdateNodePoolRequest {
	req := tr.UpdateRequest(poolID, mask, spec)
	req.AllowDisruption = true
	return req
}

// roll moves the nodes to Ubuntu. Where a new image replaces them at once, the
// update is the roll.
func roll(tr *trial) proto.Message {
	if row, _ := tr.Configured().Adapter.Traits().Field("image"); row.Disruption == pb.Change_RECREATES_NODES {
		return update(tr, "image", ubuntu)
	}
	tr.do(update(tr, "image", ubuntu))
	return &pb.RollNodePoolRequest{Name: tr.Name(poolID), AllowDisruption: true}
}
