package cli

import (
	"context"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
)

// buffer is output that a test can read while a command runs.
type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

type rig struct {
	*adaptertest.Harness
	// terminal is what the user types; without it, there is no terminal.
	terminal io.Reader
	stdin    string
}

func start(t *testing.T, provider string, options ...adaptertest.Options) rig {
	t.Helper()
	t.Parallel()
	return rig{Harness: adaptertest.Start(t, provider, options...)}
}

func (r rig) piping(text string) rig { r.stdin = text; return r }
func (r rig) typing(text string) rig { r.terminal = strings.NewReader(text); return r }

// process is a command that runs in the background.
type process struct {
	rig
	line      string
	out, err  buffer
	interrupt context.CancelFunc
	exit      chan int
}

// begin starts a command, with the emulators' clock standing still.
func (r rig) begin(line string) *process {
	ctx, cancel := context.WithCancel(r.T.Context())
	p := &process{rig: r, line: line, interrupt: cancel, exit: make(chan int, 1)}
	env := Env{In: strings.NewReader(r.stdin), Out: Stream{Writer: &p.out}, Err: Stream{Writer: &p.err}}
	server := r.Daemon.GRPCAddr
	env.Getenv = func(name string) string { return when(name == "NODEPOOLCTL_SERVER", server) }
	if r.terminal != nil {
		env.In, env.Interactive, env.Out.Rows, env.Err.Rows = r.terminal, true, 24, 24
	}
	go func() { p.exit <- Run(ctx, env, strings.Fields(line)) }()
	return p
}

func (p *process) output() string { return p.out.String() + p.err.String() }

func (p *process) awaits(text string) {
	p.T.Helper()
	p.Soon(text, func() bool { return len(p.exit) > 0 || strings.Contains(p.output(), text) })
	p.says(text)
}

// exits moves the clock until the command ends, and checks how it did.
func (p *process) exits(code int, mentions ...string) *process {
	p.T.Helper()
	p.Eventually(p.line, func() bool { return len(p.exit) > 0 })
	if got := <-p.exit; got != code {
		p.T.Fatalf("%s exited with %d, want %d:\n%s", p.line, got, code, p.output())
	}
	p.says(mentions...)
	return p
}

func (p *process) says(mentions ...string) {
	p.T.Helper()
	for _, text := range mentions {
		if !strings.Contains(p.output(), text) {
			p.T.Errorf("%s did not say %q:\n%s", p.line, text, p.output())
		}
	}
}

// ok runs a command that should work, and returns its stdout.
func (r rig) ok(line string, mentions ...string) string {
	r.T.Helper()
	return r.begin(line).exits(0, mentions...).out.String()
}

// refused runs a command that should fail without writing to the cloud.
func (r rig) refused(line string, mentions ...string) {
	r.T.Helper()
	r.Emulator.ClearCalls()
	r.begin(line).exits(exitFailed, mentions...)
	if writes := r.WriteActions(); len(writes) > 0 {
		r.T.Errorf("%s wrote %v", line, writes)
	}
}

func (r rig) wantVMs(id string, want int) {
	r.T.Helper()
	if got := len(r.VMs(id)); got != want {
		r.T.Errorf("%s has %d VMs, want %d", id, got, want)
	}
}

func (r rig) manifest(id, rest string) string {
	return "---\nname: " + r.Name(id) + "\nshape: {vcpus: 4, memoryGib: 16}\n" + rest + "\n"
}
