package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/problem"
)

func TestResolve(t *testing.T) {
	for _, c := range []struct{ spec, want string }{
		{``, "[std.4] linux-8.10-b [z1 z2 z3]"},
		{`"shape":{"vcpus":2,"memoryGib":4}`, "[custom-2-4096]"},
		{`"shape":{"vcpus":5,"memoryGib":20.1}`, "[custom-6-20736]"},
		{`"shape":{"vcpus":2,"memoryGib":20}`, "[custom-4-20480]"},
		{`"shape":{"vcpus":7}`, "[std.8]"},
		{`"shape":{"vcpus":9}`, "[rare.16] linux-8.10-b [z1]"},
		{`"shape":{"vcpus":2,"cpuBaseline":"BASELINE_1_8"}`, "[burst.2]"},
		{`"shape":{"vcpus":1,"architecture":"ARM64"}`, "[arm.4] linux-arm"},
		{`"shape":{"machineTypes":["arm.4"]}`, "[arm.4] linux-arm"},
		{`"shape":{"gpu":{"model":"nvidia-t4"}}`, "[gpu.4]"},
		{`"shape":{"machineTypes":["metal.96"]}`, "[metal.96]"},
		{`"shape":{"machineTypes":["custom-6-20480"]}`, "[custom-6-20480]"},
		{`"shape":{"vcpus":6,"machineTypes":["std.4","std.8"]}`, "[std.8]"},
		{`"allocation":{"order":"LOWEST_PRICE"}`, "[std.8]"},
		{`"allocation":{"order":"LOWEST_PRICE","capacityType":"SPOT"}`, "[std.4]"},
		{`"allocation":{"zones":["z3","z1"]}`, "[std.4] linux-8.10-b [z3 z1]"},
		{`"image":{"os":{"family":"ubuntu"}}`, "[std.4] golden"},
		{`"image":{"os":{"family":"ubuntu","version":"24"}}`, "[std.4] ubuntu-24"},
		{`"image":{"os":{"family":"linux","version":"8.9"}}`, "[std.4] linux-8.9"},
		{`"image":{"name":"linux-8.10-a"},"kubernetesVersion":"1.33"`, "[std.4] linux-8.10-a"},
	} {
		res := created(t, testPlanner(1), c.spec).Resolution
		if got := fmt.Sprint(machineNames(res.GetMachines()), " ", res.GetImage().GetId(), " ", res.GetZones()); !strings.HasPrefix(got, c.want) {
			t.Errorf("{%s} gave %s, want %s", c.spec, got, c.want)
		}
	}
}

func TestACloudWithAListGetsAllTypesOfTheSize(t *testing.T) {
	got := machineNames(created(t, testPlanner(10), ``).Resolution.GetMachines())
	if want := []string{"std.4", "old.4", "custom-4-16384"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		spec           string
		reason         problem.Reason
		field, mention string
	}{
		{`"shape":{}`, problem.InvalidSpec, "shape", "vcpus"},
		{`"shape":{"vcpus":-1}`, problem.InvalidSpec, "shape.vcpus", "0"},
		{`"shape":{"memoryGib":"NaN"}`, problem.InvalidSpec, "shape.memoryGib", "0"},
		{`"shape":{"vcpus":32}`, problem.NoMatchingShape, "shape.vcpus", "rare.16"},
		{`"shape":{"vcpus":4,"memoryGib":100}`, problem.NoMatchingShape, "shape.memoryGib", "64 GiB"},
		{`"shape":{"gpu":{"count":2}}`, problem.NoMatchingShape, "shape.gpu", "1 x nvidia-t4"},
		{`"shape":{"vcpus":2,"cpuBaseline":"BASELINE_1_2"}`, problem.NoMatchingShape, "shape.cpuBaseline", "BASELINE_1_2"},
		{`"shape":{"machineTypes":["std.6"]}`, problem.NoMatchingShape, "shape.machineTypes", "std.4, std.8"},
		{`"shape":{"machineTypes":["custom-5-20480"]}`, problem.NoMatchingShape, "shape.machineTypes", "custom"},
		{`"shape":{"machineTypes":["custom"]}`, problem.InvalidSpec, "shape.vcpus", "cut to size"},
		{`"shape":{"vcpus":8,"machineTypes":["std.4"]}`, problem.NoMatchingShape, "shape.machineTypes", "4 vCPUs"},
		{`"shape":{"vcpus":16},"allocation":{"zones":["z1","z2"]}`, problem.NoMatchingShape, "allocation.zones", "in z2"},
		{`"shape":{"vcpus":16},"allocation":{"capacityType":"SPOT"}`, problem.NoMatchingShape, "allocation.capacityType", "rare.16"},
		{`"shape":{"gpu":{}},"allocation":{"order":"LOWEST_PRICE"}`, problem.Unsupported, "allocation.order", "prices"},
		{`"kubernetesVersion":"1.33.1"`, problem.NoMatchingImage, "image.os", "v1.33.1"},
		{`"kubernetesVersion":"1.34"`, problem.InvalidSpec, "kubernetesVersion", "v1.33.10"},
		{`"image":{"os":{"family":"ubuntu","version":"2"}}`, problem.NoMatchingImage, "image.os", "ubuntu 22.04"},
		{`"image":{"id":"linux-arm"}`, problem.NoMatchingImage, "image.id", "X86_64"},
		{`"allocation":{"zonePolicy":"ANY"}`, problem.Unsupported, "allocation.zonePolicy", "BALANCED"},
		{`"allocation":{"capacityType":7}`, problem.InvalidSpec, "allocation.capacityType", "SPOT"},
		{`"allocation":{"capacityType":"MIXED"}`, problem.InvalidSpec, "allocation.onDemandPercent", "MIXED"},
		{`"allocation":{"onDemandBase":0}`, problem.InvalidSpec, "allocation.onDemandBase", "capacityType"},
		{`"allocation":{"fallBackToOnDemand":true}`, problem.InvalidSpec, "allocation.fallBackToOnDemand", "SPOT"},
		{`"allocation":{"reservation":{"names":["r"]}}`, problem.InvalidSpec, "allocation.reservation.names", "SPECIFIC"},
		{`"bootDisk":{"type":"ssd"}`, problem.Unsupported, "bootDisk.type", "oke"},
		{`"oke":{"preserveBootVolume":true}`, problem.Unsupported, "oke.preserveBootVolume", "oke"},
		{`"size":{}`, problem.InvalidSpec, "size.desired", "number of nodes"},
		{`"size":{"mode":"AUTOSCALED"}`, problem.InvalidSpec, "size.max", "maximum"},
		{`"taints":[{"key":"a","effect":"NO_EXECUTE"},{"key":"a","value":"b","effect":"NO_EXECUTE"}]`, problem.InvalidSpec, "taints", "twice"},
		{`"upgrade":{"maxSurge":0}`, problem.InvalidSpec, "upgrade.maxSurge", "both"},
	} {
		_, err := testPlanner(1).Create("clusters/c/nodePools/a", "uid", spec(t, c.spec))
		if !problem.Is(err, c.reason) || problem.From(err).Violations[0].GetField() != c.field || !strings.Contains(err.Error(), c.mention) {
			t.Errorf("{%s} gave %v, want %s on %s mentioning %q", c.spec, err, c.reason, c.field, c.mention)
		}
	}
}

func TestChoicesStickUntilTheirSelectorChanges(t *testing.T) {
	planner := testPlanner(1)
	before := created(t, planner, `"shape":{"vcpus":7}`).Resolution
	planner.Catalog.MachineTypes = append(planner.Catalog.MachineTypes, fixed("new.7", 7, 14))
	planner.Catalog.Images = append(planner.Catalog.Images, public("linux-9", "linux", "9", pb.Shape_X86_64, "1.33.10", ""))
	for fields, want := range map[string]string{
		`"shape":{"vcpus":7},"labels":{"a":"b"}`:                "std.8 linux-8.10-b",
		`"shape":{"vcpus":7},"allocation":{"zones":["z2"]}`:     "std.8 linux-8.10-b",
		`"shape":{"vcpus":7,"memoryGib":1}`:                     "new.7 linux-8.10-b",
		`"shape":{"vcpus":7},"image":{"os":{"family":"linux"}}`: "std.8 linux-9",
		`"shape":{"vcpus":4,"architecture":"ARM64"}`:            "arm.4 linux-arm",
	} {
		res, err := planner.Resolve(spec(t, fields), before)
		if err != nil {
			t.Fatal(err)
		}
		if got := res.GetMachines()[0].GetName() + " " + res.GetImage().GetId(); got != want {
			t.Errorf("{%s} gave %s, want %s", fields, got, want)
		}
	}
}

type resolveInput struct {
	planner  *Planner
	shuffled *Planner
	spec     *pb.NodePool
}

var resolveInputs = rapid.Custom(func(t *rapid.T) resolveInput {
	arch := rapid.SampledFrom([]pb.Shape_Architecture{pb.Shape_X86_64, pb.Shape_ARM64})
	version := rapid.SampledFrom([]string{"1.33.1", "1.33.10"})
	in := resolveInput{planner: testPlanner(rapid.SampledFrom([]int{1, 10}).Draw(t, "types")), shuffled: testPlanner(0)}
	catalog := in.planner.Catalog
	for i := range rapid.IntRange(0, 20).Draw(t, "machines") {
		m := fixed(fmt.Sprint("m", i), rapid.Int32Range(1, 16).Draw(t, "vcpus"), float64(rapid.IntRange(1, 64).Draw(t, "gib")))
		m.Architecture, m.Burstable = arch.Draw(t, "arch"), rapid.Bool().Draw(t, "burstable")
		catalog.MachineTypes = append(catalog.MachineTypes, m)
	}
	for i := range rapid.IntRange(0, 10).Draw(t, "images") {
		catalog.Images = append(catalog.Images, public(fmt.Sprint("i", i), "linux", fmt.Sprint(rapid.IntRange(7, 10).Draw(t, "os")), arch.Draw(t, "arch"), version.Draw(t, "k8s"), ""))
	}
	in.shuffled.Planner = in.planner.Planner
	in.shuffled.Catalog.MachineTypes = rapid.Permutation(catalog.MachineTypes).Draw(t, "order")
	in.shuffled.Catalog.Images = rapid.Permutation(catalog.Images).Draw(t, "order")
	in.spec = &pb.NodePool{
		Shape: &pb.Shape{Vcpus: rapid.Int32Range(1, 12).Draw(t, "vcpus"), MemoryGib: rapid.Float64Range(0.1, 50).Draw(t, "gib"), Architecture: arch.Draw(t, "arch")},
		Size:  &pb.Size{Desired: new(int32(1))}, KubernetesVersion: version.Draw(t, "k8s"),
	}
	return in
})

func TestResolveProperties(t *testing.T) {
	resolved := 0
	for seed := range 500 {
		in := resolveInputs.Example(seed)
		shape := in.spec.GetShape()
		res, err := in.planner.Resolve(in.spec, nil)
		other, otherErr := in.shuffled.Resolve(in.spec, nil)
		if !proto.Equal(res, other) || fmt.Sprint(err) != fmt.Sprint(otherErr) {
			t.Fatalf("seed %d: the catalog's order changed the answer:\n%v, %v\n%v, %v", seed, res, err, other, otherErr)
		}
		if err != nil {
			continue
		}
		resolved++
		for _, m := range res.GetMachines() {
			if m.GetVcpus() < shape.GetVcpus() || m.GetMemoryGib() < shape.GetMemoryGib() || m.GetArchitecture() != shape.GetArchitecture() || m.GetBurstable() || m.GetGpu() != nil {
				t.Fatalf("seed %d: %v does not satisfy %v", seed, m, shape)
			}
		}
		chosen := res.GetMachines()[0]
		for _, m := range in.planner.Catalog.MachineTypes {
			enough := m.GetVcpus() >= shape.GetVcpus() && m.GetMemoryGib() >= shape.GetMemoryGib() && m.GetArchitecture() == shape.GetArchitecture()
			if enough && !m.GetBurstable() && m.GetGpu() == nil && m.GetVcpus() < chosen.GetVcpus() && m.GetMemoryGib() < chosen.GetMemoryGib() {
				t.Fatalf("seed %d: %v was chosen over the smaller %v", seed, chosen, m)
			}
		}
		if image := res.GetImage(); image.GetArchitecture() != shape.GetArchitecture() || image.GetKubernetesVersion() != in.spec.GetKubernetesVersion() {
			t.Fatalf("seed %d: %v does not suit %v", seed, image, in.spec)
		}
	}
	if resolved < 100 {
		t.Fatalf("only %d inputs resolved, too few to show anything", resolved)
	}
}

func FuzzMachineTypeName(f *testing.F) {
	for _, seed := range []string{"custom-6-20480", "custom-06-20480", "custom--1-0", "custom-4-99999999999", "4-4096", ""} {
		f.Add(seed)
	}
	types := testPlanner(1).Catalog.MachineTypes
	f.Fuzz(func(t *testing.T, name string) {
		for _, m := range named(name, types) {
			if m.GetName() != name {
				t.Fatalf("%q gave %s", name, m.GetName())
			}
		}
	})
}

// BenchmarkPlan plans and explains a create from a catalog of 1,000 machine types.
func BenchmarkPlan(b *testing.B) {
	planner := testPlanner(10)
	for i := len(planner.Catalog.MachineTypes); i < 1000; i++ {
		planner.Catalog.MachineTypes = append(planner.Catalog.MachineTypes, fixed(fmt.Sprint("m", i), int32(4+i%60), float64(16+i%200)))
	}
	pool := spec(b, `"allocation":{"capacityType":"SPOT"}`)
	for b.Loop() {
		p, err := planner.Create("clusters/c/nodePools/a", "uid", pool)
		if err != nil {
			b.Fatal(err)
		}
		planner.Explain(p, Subject{})
	}
	if ms := 1000 * b.Elapsed().Seconds() / float64(b.N); ms > 10 {
		b.Errorf("MISSED ms for a plan with 1,000 machine types: %.4g (target at most 10)", ms)
	}
}
