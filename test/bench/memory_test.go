package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// sampleInterval is how often memory is read. Linux keeps no peak of anonymous
// memory, and Go gives freed memory back far more slowly than this.
const sampleInterval = 20 * time.Millisecond

// anonymous returns a process's anonymous resident memory in MB: its heap and
// stacks, without the pages of files, which the kernel can drop at any time. It
// returns 0 for a process that has ended.
func anonymous(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // there is none once it has ended
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	var kib float64
	_, _ = fmt.Sscan(rest, &kib) // a zombie has no such line
	return kib * 1024 / 1e6
}

// family returns a process and all that descend from it.
func family(pid int) []int {
	pids := []int{pid}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // the pattern is well formed
	for _, list := range lists {
		children, _ := os.ReadFile(list) // the thread may have ended
		for child := range strings.FieldsSeq(string(children)) {
			if child, err := strconv.Atoi(child); err == nil {
				pids = append(pids, family(child)...)
			}
		}
	}
	return pids
}

// meter keeps the most anonymous memory that any one of some processes has had.
type meter struct {
	pids func() []int
	stop func()

	mu   sync.Mutex
	most float64
}

func startMeter(pids func() []int) *meter {
	done := make(chan struct{})
	m := &meter{pids: pids, stop: sync.OnceFunc(func() { close(done) })}
	go func() {
		for tick := time.Tick(sampleInterval); ; {
			select {
			case <-done:
				return
			case <-tick:
				m.sample()
			}
		}
	}()
	return m
}

// sample reads the memory now, and returns the peak so far in MB.
func (m *meter) sample() float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, pid := range m.pids() {
		m.most = max(m.most, anonymous(pid))
	}
	return m.most
}
