//go:build linux

package bench

import (
	"bufio"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

// failures counts what would fail a benchmark.
type failures struct {
	testing.TB
	count int
}

func (f *failures) Errorf(string, ...any) { f.count++ }

func TestOnlyAMissedTargetFails(t *testing.T) {
	for _, c := range []struct {
		got             float64
		atMost, atLeast bool
	}{{11.9, true, false}, {12, true, true}, {12.1, false, true}, {math.NaN(), false, false}, {math.Inf(1), false, false}, {0, false, false}} {
		most, least := &failures{TB: t}, &failures{TB: t}
		atMost(most, "a figure", c.got, 12)
		atLeast(least, "a figure", c.got, 12)
		if (most.count == 0) != c.atMost || (least.count == 0) != c.atLeast {
			t.Errorf("%v is at most 12: %t, and at least 12: %t", c.got, most.count == 0, least.count == 0)
		}
	}
}

func TestThePeakCountsAnonymousMemoryAndNotFiles(t *testing.T) {
	const mb = 64
	m := startMeter(func() []int { return []int{os.Getpid()} })
	defer m.stop()
	before := m.sample()

	file, err := os.Create(filepath.Join(t.TempDir(), "pages"))
	must(t, err)
	must(t, file.Truncate(mb*1e6))
	pages, err := syscall.Mmap(int(file.Fd()), 0, mb*1e6, syscall.PROT_READ, syscall.MAP_SHARED)
	must(t, err)
	want(t, "the file's largest byte", slices.Max(pages), 0)
	if grown := m.sample() - before; grown > mb/2 {
		t.Errorf("reading a mapped file added %.0f MB", grown)
	}
	must(t, syscall.Munmap(pages))
	must(t, file.Close())

	pages, err = syscall.Mmap(-1, 0, mb*1e6, syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	must(t, err)
	clear(pages)
	m.sample()
	must(t, syscall.Munmap(pages))
	if grown := m.sample() - before; grown < mb/2 {
		t.Errorf("%d MB that were used and freed added %.0f MB to the peak", mb, grown)
	}
}

func TestAFamilyHasTheChildrenOfChildren(t *testing.T) {
	// Each shell has a command left to run, so none replaces itself with its child.
	cmd := exec.CommandContext(t.Context(), "sh", "-c", `sh -c 'echo started; read line'; true`)
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	must(t, err)
	want(t, "processes", len(family(os.Getpid())), 3)
	must(t, in.Close())
	must(t, cmd.Wait())
	want(t, "MB of a process that has ended", anonymous(cmd.Process.Pid), 0)
}
