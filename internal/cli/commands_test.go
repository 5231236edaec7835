package cli

import (
	"encoding/json"
	"path"
	"strings"
	"testing"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
)

func TestDayTwo(t *testing.T) {
	r := start(t, "oke")
	r.piping(r.manifest("a", three)).ok("apply --yes -f -")
	r.ok("resize oke-demo/a 4", "resized", "4/4 nodes ready")
	r.refused("resize oke-demo/a 2", "pass --yes")
	r.refused("resize oke-demo/a +2", "new total")
	r.refused("resize a 2", "CLUSTER/POOL")
	r.ok("resize oke-demo/a 2 --dry-run", "4 -> 2")
	r.wantVMs("a", 4)

	node := path.Base(r.Nodes("a")[0].GetName())
	r.ok("nodes oke-demo/a", node)
	r.refused("delete-node oke-demo/a "+node, "pass --yes")
	r.ok("delete-node --yes oke-demo/a "+node, "node deleted")
	r.wantVMs("a", 3)

	r.piping(r.manifest("a", three+"\nbootDisk: {sizeGib: 300}")).ok("apply --yes -f -", "affects new nodes only")
	r.refused("roll oke-demo/a", "pass --yes")
	r.ok("roll --yes oke-demo/a", "3/3 nodes replaced")

	r.refused("delete oke-demo/a", "its 3 nodes", "pass --yes")
	r.refused("delete --yes oke-demo/a oke-demo/typo", "NOT_FOUND")
	r.ok("delete --yes "+r.Name("a"), "deleted")
	if pools := r.CloudPools(); len(pools) > 0 {
		t.Errorf("the cloud still has %v", pools)
	}
}

func TestOperationsCanBeFoundAndCancelled(t *testing.T) {
	r := start(t, "ess")
	r.piping(r.manifest("other", three)).ok("apply --yes -f -")
	op := r.Begin(r.CreateRequest("a", `{"shape": {"vcpus": 4}, "size": {"desired": 1}}`))
	p := r.begin("operations cancel " + op.GetName())
	p.awaits("Asked")
	p.exits(0)
	r.begin("operations wait "+op.GetName()).exits(exitFailed, "CANCELLED")
	r.ok("operations get "+path.Base(op.GetName()), "create ess-demo/a", "CANCELLED", "Steps")
	r.ok("operations cancel "+op.GetName(), "already ended")
	for line, rows := range map[string]int{"operations": 2, "operations list --limit 1": 1, "operations list ess-demo/other --filter done=true": 1} {
		if got := r.ok(line); strings.Count(got, "\n") != 1+rows {
			t.Errorf("%s gave\n%s", line, got)
		}
	}
}

func TestAdoptPrintsManifestsThatChangeNothing(t *testing.T) {
	r := start(t, "", adaptertest.Options{ForeignPools: 2})
	r.ok("list", "not managed")
	one := short(r.List()[0].GetName())
	rehearsed := r.ok("adopt --all --dry-run")
	manifests := r.ok("adopt "+one) + r.ok("adopt --all")
	if strings.Count(manifests, "---\nname: ") != 8 || len(manifests) != len(rehearsed) || strings.Contains(manifests, "etag:") {
		t.Errorf("got\n%s\nafter a rehearsal of\n%s", manifests, rehearsed)
	}
	r.piping(manifests).ok("apply -f -", "No changes.")
	r.ok("release --yes "+one, "released")
	r.ok("get "+one, "not managed")
}

func TestWatchShowsChangesAcrossARestart(t *testing.T) {
	r := start(t, "ess")
	r.piping(r.manifest("a", three+"\nlabels: {team: ml}") + r.manifest("hidden", three)).ok("apply --yes -f -")
	p := r.begin("list --watch --filter labels.team=ml")
	p.awaits("3/3")
	r.Start.GRPCAddr = r.Daemon.GRPCAddr
	r.Restart()
	p.awaits("Reconnected")
	r.Resize("a", 4)
	p.awaits("4/4")
	r.Delete("a")
	p.awaits("REMOVED")
	p.interrupt()
	if strings.Contains(p.exits(0).output(), "hidden") {
		t.Errorf("the filter let a pool through:\n%s", p.output())
	}
	r.refused("list --watch --filter nonsense=1", "INVALID_SPEC")
}

func TestCatalogsAndCompletion(t *testing.T) {
	r := start(t, "oke")
	r.ok("clusters", "oke-demo")
	r.ok("clusters oke-demo", "shape.vcpus")
	r.ok("machine-types oke-demo", "VM.Standard.E3.Flex", "flexible")
	r.ok("images clusters/oke-demo", "oracle-linux")
	r.ok("__complete images oke", "oke-demo\n")
	r.ok("completion bash", "__start_nodepoolctl")
	r.ok("version", "nodepoolctl ")
	r.refused("clusters -o manifest", "use -o yaml")
	r.refused("operations wiat", "unknown command")
	if got := r.ok("list -o json"); got != "[]\n" {
		t.Errorf("no pools printed as %q", got)
	}
}

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	const hostile = "a\x1b[2J\u009b\u202e\x7f\r\bz"
	pool := &pb.NodePool{Name: hostile, Tags: map[string]string{hostile: hostile}, Status: &pb.NodePoolStatus{MachineTypes: []string{hostile}}}
	for _, f := range formats {
		var text strings.Builder
		a := &app{format: format(f), out: &screen{Stream: Stream{Writer: &text}}}
		if err := printList(a, []*pb.NodePool{pool}, poolHeader, poolRow); err != nil {
			t.Fatal(err)
		}
		if strings.ContainsAny(text.String(), "\x1b\u009b\u202e\x7f\r\b") {
			t.Errorf("%s: %q", f, text.String())
		}
		var back []struct{ Name string }
		if f == "json" && (json.Unmarshal([]byte(text.String()), &back) != nil || back[0].Name != hostile) {
			t.Errorf("JSON lost the text: %s", text.String())
		}
	}
	r := start(t, "ess")
	if got := r.piping(`"\e[2J": 1`).begin("plan -f -").exits(exitFailed, "unknown field").output(); strings.Contains(got, "\x1b") {
		t.Errorf("an error printed %q", got)
	}
}
