package adaptertest

import (
	"flag"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"testing"
)

// testsPerCore makes up for tests on the real clock, which mostly sleep: a turn of an
// operation takes milliseconds, and River lets a quarter of a second pass between two.
const testsPerCore = 4

// Main is the TestMain of a package whose parallel tests run the service. It changes
// only defaults, so -parallel and GOGC still apply.
func Main(m *testing.M) {
	if err := flag.Set("test.parallel", strconv.Itoa(testsPerCore*runtime.GOMAXPROCS(0))); err != nil {
		panic(err)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400)
	}
	m.Run()
}
