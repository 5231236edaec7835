// Package contracts lets tests read the vendors' API metadata and recorded
// replies. They are not ours to redistribute, so they live beside the
// checkout, in ../shared/contracts.
package contracts

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Path returns the path of a file or folder among the contracts, and skips the
// test if there are none.
func Path(t testing.TB, elem ...string) string {
	t.Helper()
	module, err := exec.CommandContext(t.Context(), "go", "env", "GOMOD").Output()
	if err != nil {
		t.Fatal(err)
	}
	root := filepath.Join(filepath.Dir(string(module)), "..", "shared", "contracts")
	if _, err := os.Stat(root); err != nil {
		t.Skip("needs the vendors' contracts in ../shared/contracts")
	}
	return filepath.Join(append([]string{root}, elem...)...)
}
