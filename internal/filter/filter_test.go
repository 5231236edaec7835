package filter

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/problem"
)

var pool = &pb.NodePool{
	Name: "clusters/a/nodePools/web", CreateTime: timestamppb.New(time.Date(2026, 5, 1, 0, 0, 0, 0, time.UTC)),
	Shape: &pb.Shape{Vcpus: 4, MemoryGib: 7.5}, Labels: map[string]string{"team": "ml", "example.com/tier": "1"},
	Taints: []*pb.Taint{{Key: "gpu"}, {Key: "batch"}},
	Status: &pb.NodePoolStatus{State: pb.NodePoolStatus_READY, Managed: new(true), Zones: []string{"z-1", "z-2"}},
}

var filters = map[string]bool{
	``: true, `status.state = READY`: true, `status.state = "DEGRADED"`: false, `status.state != DEGRADED`: true,
	`labels.team = "ml"`: true, `labels.team=ml`: true, `labels.other != "x"`: true, `labels."example.com/tier" = "1"`: true,
	`labels:team`: true, `labels.team:*`: true, `labels.other:*`: false,
	`shape.vcpus >= 4 AND shape.memory_gib < 8`: true, `shape.memoryGib = 7.5`: true, `shape.vcpus > 4 OR reconciling`: false,
	`status.managed = true`: true, `NOT status.managed`: false, `-status.managed`: false,
	`status.zones:"z-2"`: true, `status.zones != "z-2"`: false, `taints.key:batch`: true, `status.drift:*`: false,
	`name = "*/web"`: true, `name = "clusters/b/*"`: false, `createTime > "2026-01-01T00:00:00Z"`: true,
	`shape.vcpus = 1 AND shape.vcpus = 2 OR shape.vcpus = 4`: false, // in AIP-160, OR binds tighter
}

func TestFilters(t *testing.T) {
	for text, want := range filters {
		match, err := Compile[*pb.NodePool](text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if match(pool) != want {
			t.Errorf("%s is not %v", text, want)
		}
	}
}

func TestBadFiltersSayWhatWorks(t *testing.T) {
	for text, mention := range map[string]string{
		`stat.state = READY`: "status", `status.state = RADY`: "DEGRADED", `shape.vcpus = many`: "number", `labels = x`: "labels.key",
		`kubernetesVersion = 1.30`: "quotes", `shape = 4`: "inside", `size(labels) = 1`: "one field", `status.state =`: "parsed",
		strings.Repeat("(", 17) + "reconciling" + strings.Repeat(")", 17): "nest",
	} {
		if _, err := Compile[*pb.NodePool](text); !problem.Is(err, problem.InvalidSpec) || !strings.Contains(err.Error(), mention) {
			t.Errorf("%s gave %v, want a mention of %q", text, err, mention)
		}
	}
}

func FuzzFilter(f *testing.F) {
	for text := range filters {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		match, err := Compile[*pb.NodePool](text)
		if err != nil {
			return
		}
		if not, err := Compile[*pb.NodePool]("NOT (" + text + ")"); err == nil && !strings.ContainsAny(text, `"'`) && not(pool) == match(pool) {
			t.Fatalf("%q agrees with its negation", text)
		}
	})
}

func TestRequired(t *testing.T) {
	for text, want := range map[string]string{
		`target = "a/b"`: "a/b",
		`target:"a/b"`:   "a/b",
		`NOT done AND (target = "a" verb = ROLL)`:  "a",
		`target = "a" AND (done OR verb = DELETE)`: "a",
		`target = "a*" AND target = "ab"`:          "ab",

		``:                             "",
		`target = "a*"`:                "",
		`target:*`:                     "",
		`target != "a"`:                "",
		`target >= "a"`:                "",
		`NOT target = "a"`:             "",
		`-target = "a"`:                "",
		`target = "a" OR done`:         "",
		`target = "a" OR target = "b"`: "",
		`caller = "a"`:                 "",
		`oldSpec.target = "a"`:         "",
	} {
		if got := Required(text, "target"); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
