// Package layout_test holds the rules on how the packages fit together.
package layout_test

import (
	"go/build"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/nodepoold/nodepoold/"
	root   = "../.."
)

// layers are in the order in which calls go. A package belongs to the entry that is
// its longest prefix, and imports only from its own layer and later ones.
var layers = [][]string{
	{"cmd", "internal/adapters/adaptertest"},
	{"internal/daemon", "internal/adapters/providers"},
	{"internal/server"},
	{"internal/service", "internal/config"},
	{"internal/controllers"},
	{"internal/pools"},
	{"internal/pools/operations"},
	{"internal/telemetry"},
	{"internal/pools/inventory"},
	{"internal/pools/plan"},
	{"internal/clusters"},
	{"internal/adapters"},
	{"internal/store"},
	// These know nothing of the service, so a client or an emulator may use them.
	{"internal", "internal/server/access", "internal/config/configpb", "client", "gen"},
}

func layerOf(pkg string) int {
	found, longest := -1, ""
	for i, layer := range layers {
		for _, prefix := range layer {
			if strings.HasPrefix(pkg+"/", prefix+"/") && len(prefix) > len(longest) {
				found, longest = i, prefix
			}
		}
	}
	return found
}

// imports returns, for each package under the folders, the module's packages that
// its code imports, leaving out its tests.
func imports(t *testing.T, folders ...string) map[string][]string {
	t.Helper()
	all := map[string][]string{}
	for _, folder := range folders {
		err := filepath.WalkDir(filepath.Join(root, folder), func(dir string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() {
				return err
			}
			if files, _ := filepath.Glob(filepath.Join(dir, "*.go")); len(files) == 0 {
				return nil
			}
			pkg, err := build.ImportDir(dir, 0)
			name := strings.TrimPrefix(filepath.ToSlash(dir), root+"/")
			for _, path := range pkg.Imports {
				if own, ok := strings.CutPrefix(path, module); ok {
					all[name] = append(all[name], own)
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return all
}

func TestImportsPointOneWay(t *testing.T) {
	all := imports(t, "cmd", "client", "internal")
	if !slices.Contains(all["internal/service"], "internal/pools") {
		t.Fatalf("the handlers' import of pools was not found among %v", all["internal/service"])
	}
	for pkg, imported := range all {
		for _, other := range imported {
			if layerOf(other) < layerOf(pkg) {
				t.Errorf("%s imports %s, which is above it", pkg, other)
			}
		}
	}
}
