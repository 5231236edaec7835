package footprint

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapProgram does what it can: a failure only leaves the pages mapped.
func unmapProgram() {
	program, err := os.Executable()
	if err != nil {
		return
	}
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		return
	}
	for _, m := range cleanMappings(string(smaps), program) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, unix.MADV_DONTNEED)
	}
}

type mapping struct{ start, end uintptr }

// cleanMappings returns a file's read-only mappings that still match the file.
// One that the loader relocated, or a debugger patched, has anonymous pages,
// which unmapping would lose.
func cleanMappings(smaps, file string) []mapping {
	var clean []mapping
	var current mapping
	readOnly := false
	for line := range strings.Lines(smaps) {
		var next mapping
		var mode string
		if n, _ := fmt.Sscanf(line, "%x-%x %s", &next.start, &next.end, &mode); n == 3 {
			current, readOnly = next, !strings.Contains(mode, "w") && strings.HasSuffix(line, " "+file+"\n")
		} else if readOnly && strings.Join(strings.Fields(line), " ") == "Anonymous: 0 kB" {
			clean = append(clean, current)
		}
	}
	return clean
}
