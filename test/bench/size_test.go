package bench

import (
	"os"
	"testing"
)

// BenchmarkSize weighs the release binary.
func BenchmarkSize(b *testing.B) {
	if *binary == "" {
		b.Skip("run this with make bench")
	}
	info, err := os.Stat(*binary)
	must(b, err)
	atMost(b, "MB of the binary", float64(info.Size())/1e6, 75)
}
