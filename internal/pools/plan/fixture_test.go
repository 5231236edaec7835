package plan

import (
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/store/state"
)

// plainCloud honours the common fields as they come, one step to a change.
type plainCloud struct{ traits adapters.Traits }

func (c *plainCloud) Traits() *adapters.Traits { return &c.traits }

func (*plainCloud) Complete(*state.Resolution, *pb.NodePool, *adapters.Catalog) error { return nil }

func (*plainCloud) Steps(c *adapters.Change) ([]*pb.Step, error) {
	if c.Kind == adapters.Roll {
		return nil, nil
	}
	return []*pb.Step{{Action: "Write", Fields: c.Fields}}, nil
}

func (c *plainCloud) Effect(change *adapters.Change) adapters.Effect {
	return adapters.UsualEffect(&c.traits, change)
}

var allZones = []string{"z1", "z2", "z3"}

func fixed(name string, vcpus int32, gib float64, edits ...func(*pb.MachineType)) *pb.MachineType {
	t := &pb.MachineType{Name: name, Vcpus: vcpus, MemoryGib: gib, Architecture: pb.Shape_X86_64, Zones: allZones, SpotZones: allZones}
	for _, edit := range edits {
		edit(t)
	}
	return t
}

func usd(amount string) *pb.Money { return &pb.Money{Amount: amount, Currency: "USD"} }

func public(id, family, version string, arch pb.Shape_Architecture, kubernetes, build string) *pb.Image {
	return &pb.Image{Id: id, Name: id, Source: pb.Image_PUBLIC, Os: &pb.Os{Family: family, Version: version}, Architecture: arch, KubernetesVersion: kubernetes, Build: build}
}

func testPlanner(maxTypes int) *Planner {
	cloud := &plainCloud{adapters.Traits{
		Provider: "oke", MaxMachineTypes: maxTypes, MaxNameLength: 25,
		DefaultImages: []*pb.ImageSelector{{Selector: &pb.ImageSelector_Os{Os: &pb.Os{Family: "linux"}}}},
		Fields:        []adapters.Field{{Path: "allocation.zonePolicy", Values: []string{"BALANCED"}}, {Path: "bootDisk.sizeGib", CloudDefault: true}},
	}}
	for _, path := range []string{"shape", "image", "allocation", "size", "kubernetesVersion", "labels", "taints", "tags", "upgrade"} {
		cloud.traits.Fields = append(cloud.traits.Fields, adapters.Field{Path: path})
	}
	const x86, arm = pb.Shape_X86_64, pb.Shape_ARM64
	return &Planner{Planner: cloud, CanDrain: func() (bool, error) { return false, nil }, Catalog: &adapters.Catalog{
		Zones: allZones, KubernetesVersion: "v1.33.10", NodeVersions: []string{"v1.33.1", "v1.33.10", "v1.34.1"},
		MachineTypes: []*pb.MachineType{
			fixed("old.4", 4, 16, func(t *pb.MachineType) { t.Rank, t.HourlyPrice = 5, usd("0.3") }),
			fixed("std.4", 4, 16, func(t *pb.MachineType) { t.HourlyPrice, t.HourlySpotPrice = usd("0.2"), usd("0.07") }),
			fixed("std.8", 8, 32, func(t *pb.MachineType) { t.HourlyPrice = usd("0.15") }),
			fixed("rare.16", 16, 64, func(t *pb.MachineType) { t.Zones, t.SpotZones = allZones[:1], nil }),
			fixed("metal.96", 96, 384, func(t *pb.MachineType) { t.OnlyByName = true }),
			fixed("burst.2", 2, 4, func(t *pb.MachineType) { t.Burstable, t.BaselineShare = true, 0.2 }),
			fixed("arm.4", 4, 16, func(t *pb.MachineType) { t.Architecture = arm }),
			fixed("gpu.4", 4, 15, func(t *pb.MachineType) { t.Gpu = &pb.Gpu{Model: "nvidia-t4", Count: 1} }),
			fixed("custom", 0, 0, func(t *pb.MachineType) {
				t.Flex = &pb.MachineType_Flex{Vcpus: []int32{2, 4, 6}, MinMemoryGibPerVcpu: 0.5, MaxMemoryGibPerVcpu: 8, MemoryStepGib: 0.25, SizeInName: true}
			}),
		},
		Images: []*pb.Image{
			public("linux-8.9", "linux", "8.9", x86, "1.33.10", "2025.09.01"),
			public("linux-8.10-a", "linux", "8.10", x86, "1.33.10", "2025.08.31-0-999"),
			public("linux-8.10-b", "linux", "8.10", x86, "1.33.10", "2025.08.31-0-1191"),
			public("linux-arm", "linux", "8.10", arm, "1.33.10", ""),
			public("ubuntu-24", "ubuntu", "24.04", x86, "", ""),
			{Id: "golden", Source: pb.Image_GOLDEN, Os: &pb.Os{Family: "ubuntu", Version: "22.04"}, Architecture: x86},
		},
	}}
}

// spec parses the fields of a NodePool; shape and size have defaults.
func spec(t testing.TB, fields string) *pb.NodePool {
	t.Helper()
	pool := &pb.NodePool{}
	if err := protojson.Unmarshal([]byte("{"+fields+"}"), pool); err != nil {
		t.Fatal(err)
	}
	if pool.GetShape() == nil {
		pool.Shape = &pb.Shape{Vcpus: 4, MemoryGib: 16}
	}
	if pool.GetSize() == nil {
		pool.Size = &pb.Size{Desired: new(int32(3))}
	}
	return pool
}

func created(t testing.TB, planner *Planner, fields string) *Plan {
	t.Helper()
	p, err := planner.Create("clusters/c/nodePools/a", "uid", spec(t, fields))
	if err != nil {
		t.Fatal(err)
	}
	return p
}
