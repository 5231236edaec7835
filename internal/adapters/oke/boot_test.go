package oke

import (
	"maps"
	"strings"
	"testing"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

func TestWithTaints(t *testing.T) {
	const join, list, refused = "bash /var/run/oke-init.sh", "a=b:NoSchedule", "refused"
	for _, c := range []struct{ script, list, want string }{
		{join + "\necho done\n", list, join + ` --kubelet-extra-args "--register-with-taints=a=b:NoSchedule"` + "\necho done\n"},
		{join + ` --kubelet-extra-args "--register-with-taints=x=:NoExecute"`, "", join},
		{join + ` --kubelet-extra-args '--register-with-taints=x=:NoExecute --v=2'`, list, join + ` --kubelet-extra-args '--register-with-taints=a=b:NoSchedule --v=2'`},
		{join + ` --kubelet-extra-args "--v=2 --register-with-taints=x=:NoExecute"`, "", join + ` --kubelet-extra-args "--v=2 --register-with-taints="`},
		{join + ` --kubelet-extra-args "--register-with-taints=$TAINTS"`, list, refused},
		{join + ` --kubelet-extra-args "--v=2"`, list, refused},
		{join + " \\\n --cluster-dns 10.0.0.1", list, refused},
		{join + " | tee log", list, refused},
		{"# " + join, list, refused},
		{"#cloud-config\nruncmd:\n- oke bootstrap\n", list, refused},
	} {
		got, err := withTaints(c.script, c.list)
		if err != nil {
			got = refused
		}
		equal(t, c.script, got, c.want)
	}
}

func TestTaintsThereAndBack(t *testing.T) {
	taints := []*pb.Taint{{Key: "a/b", Value: "c", Effect: pb.Taint_NO_SCHEDULE}, {Key: "d", Effect: pb.Taint_NO_EXECUTE}}
	const flag = "--register-with-taints=a/b=c:NoSchedule,d=:NoExecute"
	for _, script := range []string{managedScript, selfManagedScript("10.0.0.1", "Q0E=")} {
		original := map[string]string{metaUserData: encode(script), metaKubeletArgs: "--v=2"}
		metadata := maps.Clone(original)
		equal(t, "error", writeTaints(metadata, taints), nil)
		equal(t, "taints", readTaints(metadata), taints)
		equal(t, "join commands with the flag", strings.Count(bootScript(metadata), flag), 2)
		equal(t, "the autoscaler's key", metadata[metaKubeletArgs], "--v=2 "+flag)
		equal(t, "error", writeTaints(metadata, nil), nil)
		equal(t, "metadata without taints", metadata, original)
	}
}

func FuzzTaintsStayText(f *testing.F) {
	for _, seed := range []string{"a/b", `a"; touch x; "`, "$(id)", "`id`", "a b", "a\nb", "${0}", `a\`} {
		f.Add(seed, "v")
		f.Add("k", seed)
	}
	f.Fuzz(func(t *testing.T, key, value string) {
		metadata, taints := map[string]string{}, []*pb.Taint{{Key: key, Value: value, Effect: pb.Taint_NO_SCHEDULE}}
		if writeTaints(metadata, taints) != nil {
			equal(t, "metadata after a refusal", metadata, nil)
			return
		}
		if strings.ContainsAny(key+value, "\"'`$\\ \t\n;&|<>(){}*?!#") {
			t.Errorf("%q and %q reached the script", key, value)
		}
		added := ` --kubelet-extra-args "` + taintsFlag + adapters.FormatTaints(taints) + `"`
		equal(t, "the rest of the script", strings.ReplaceAll(bootScript(metadata), added, ""), managedScript)
	})
}

func FuzzEditedScriptReadsBack(f *testing.F) {
	f.Add(managedScript, "--v=2")
	f.Add(`x --kubelet-extra-args '--register-with-taints=a=b:NoExecute'`, "--register-with-taints=c=d:NoSchedule --v=2")
	f.Add("#cloud-config", "")
	f.Fuzz(func(t *testing.T, script, args string) {
		metadata := map[string]string{metaUserData: encode(script), metaKubeletArgs: args}
		taints, editable := []*pb.Taint{{Key: "k", Value: "v", Effect: pb.Taint_NO_SCHEDULE}}, takesTaints(metadata)
		err := writeTaints(metadata, taints)
		equal(t, "editable", err == nil, editable)
		if err == nil {
			equal(t, "taints", readTaints(metadata), taints)
		}
	})
}
