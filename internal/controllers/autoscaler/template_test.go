package autoscaler

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

func groupOf(machine *pb.MachineType) Group {
	return Group{Pool: &state.Pool{Current: &state.Native{Resolution: &state.Resolution{Machines: []*pb.MachineType{machine}}}}}
}

func TestAGroupWithNoTemplateHoldsUpNoOther(t *testing.T) {
	_, err := groupOf(&pb.MachineType{Name: "retired"}).Template(&adapters.Traits{})
	if status.Code(err) != codes.Unimplemented {
		t.Errorf("a type of unknown size: %v", err)
	}
	unread := &adapters.Traits{NodeMarks: func(*state.Native) (adapters.NodeMarks, bool) { return adapters.NodeMarks{}, false }}
	if _, err = groupOf(&pb.MachineType{Vcpus: 4, MemoryGib: 16}).Template(unread); status.Code(err) != codes.Unimplemented {
		t.Errorf("settings that have not been read: %v", err)
	}
}

func TestGPUsAreOfferedUnderTheirVendorsName(t *testing.T) {
	node, err := groupOf(&pb.MachineType{Vcpus: 4, MemoryGib: 16, Gpu: &pb.Gpu{Model: "amd-mi300x", Count: 8}}).Template(&adapters.Traits{})
	if err != nil {
		t.Fatal(err)
	}
	if free := node.Status.Allocatable; free.Name("amd.com/gpu", "").Value() != 8 || !free.Name("nvidia.com/gpu", "").IsZero() {
		t.Errorf("allocatable: %v", free)
	}
}
