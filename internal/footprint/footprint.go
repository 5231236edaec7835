// Package footprint gives back memory that the process is no longer using.
package footprint

import (
	"context"
	"os"
	"runtime/debug"
	"time"
)

// The first trim follows start-up and the first sync. Later ones cost a garbage
// collection, which Go would force every two minutes anyway, and some page faults.
const (
	firstTrim    = time.Second
	trimInterval = time.Minute
)

// Keep trims the process, soon and then now and again, until ctx ends.
func Keep(ctx context.Context) {
	unmapProgram()
	if os.Getenv("GOGC") == "" {
		paceCollector(ctx, time.Now())
	}
	for wait := firstTrim; ; wait = min(2*wait, trimInterval) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
			trim()
		}
	}
}

// trim returns freed heap to the system, and unmaps the program's own pages.
//
// The cloud SDKs' and client-go's initialisers touch tens of megabytes of code
// and tables that never run again, and Linux would count them as resident for
// good. They are clean pages of the executable: unmapped, they are the first
// that the kernel reclaims, and those still needed come back from the page cache.
func trim() {
	debug.FreeOSMemory()
	unmapProgram()
}
