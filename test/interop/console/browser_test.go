package interop_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
)

// pagePatience only ends a wait that would otherwise hang.
const pagePatience = 30 * time.Second

// TestConsole drives the console in Chromium, against the real service over the emulators.
func TestConsole(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	if !isolated(t) {
		rerunIsolated(t)
		return
	}
	// The default options are headless, with background networking off.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.DisableGPU,
		chromedp.Env("HOME="+t.TempDir()), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stop := chromedp.NewExecAllocator(t.Context(), options...)
	defer stop()
	browser, closeBrowser := chromedp.NewContext(allocator)
	defer closeBrowser()
	must(t, chromedp.Do(browser))

	h := adaptertest.Start(t, "", adaptertest.Options{ForeignPools: 30})
	for _, journey := range []struct {
		name string
		run  func(*tab, *adaptertest.Harness)
	}{
		{"live fleet", liveFleet}, {"watch resumes", watchResumes}, {"keyboard", keyboard},
		{"create", create}, {"form follows capabilities", formFollowsCapabilities}, {"edit", edit},
		{"resize, repair, roll and delete", dayTwo}, {"adopt", adopt}, {"hostile text", hostileText}, {"reference", reference},
		{"sign-in and roles", signIn}, // last, since it turns authentication on
	} {
		t.Run(journey.name, func(t *testing.T) { journey.run(newTab(browser, t, h), h) })
	}
}

// tab is one browser tab. Any console error or policy violation in it fails the test.
type tab struct {
	*testing.T
	*proxy
	ctx context.Context
	h   *adaptertest.Harness
}

func newTab(browser context.Context, t *testing.T, h *adaptertest.Harness) *tab {
	t.Helper()
	b := &tab{T: t, proxy: newProxy(t, h.Daemon.HTTPAddr), h: h}
	var closeTab context.CancelFunc
	b.ctx, closeTab = chromedp.NewContext(browser)
	b.do(chromedp.EmulateViewport(1440, 900))
	messages := chromedp.Console(b.ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			// Chromium logs every API call that is refused, and the journeys ask for some.
			refusedCall := m.Source == "network" && strings.Contains(m.URL, "/v1/")
			if !refusedCall && (m.IsException() || m.Type == chromedp.ConsoleError || m.Type == chromedp.ConsoleWarning) {
				t.Errorf("the browser's console says %s (%s:%d)", m, m.URL, m.Line+1)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		reading.Wait()
	})
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	must(b.T, chromedp.Do(b.ctx, steps...))
}

func (b *tab) open(path string) {
	b.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(b.server.URL+path))
}

func eval[T any](b *tab, format string, args ...any) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
	must(b.T, err)
	return value
}

func (b *tab) until(what string, holds func() bool) {
	b.Helper()
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > pagePatience {
			b.Fatalf("gave up waiting for %s; the page says:\n%.3000s", what,
				eval[string](b, `(document.querySelector('dialog') ?? document.querySelector('.review') ?? document.body).innerText`))
		}
	}
}

// wait waits until a JavaScript expression is true.
func (b *tab) wait(format string, args ...any) {
	b.Helper()
	b.until(fmt.Sprintf(format, args...), func() bool { return eval[bool](b, "Boolean("+format+")", args...) })
}

// see waits until an element that matches has all the texts.
func (b *tab) see(selector string, texts ...string) {
	b.Helper()
	var tests strings.Builder
	for _, text := range texts {
		fmt.Fprintf(&tests, " && e.textContent.includes(%q)", text)
	}
	b.wait(`[...document.querySelectorAll(%q)].some(e => true%s)`, selector, tests.String())
}

func (b *tab) absent(selector string) {
	b.Helper()
	b.wait(`!document.querySelector(%q)`, selector)
}

// click clicks with the mouse, once the element is enabled and nothing covers it.
func (b *tab) click(selector string) {
	b.Helper()
	var at []float64
	b.until("a click on "+selector, func() bool {
		at = eval[[]float64](b, `(e => {
			if (!e || e.disabled) return [];
			e.scrollIntoView({block: 'center'});
			const r = e.getBoundingClientRect(), at = [r.x + r.width / 2, r.y + r.height / 2];
			return e.contains(document.elementFromPoint(...at)) ? at : [];
		})(document.querySelector(%q))`, selector)
		return len(at) > 0
	})
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

// key is the selector of a button by its data-key, which is its text unless that repeats.
func key(name string) string { return fmt.Sprintf("[data-key=%q]", name) }

func (b *tab) keys(text string) {
	b.Helper()
	b.do(chromedp.KeyEvent(text))
}

// fill replaces an input's text by typing.
func (b *tab) fill(selector, text string) {
	b.Helper()
	b.wait(`(e => e && (e.focus(), e.select(), e === document.activeElement))(document.querySelector(%q))`, selector)
	b.keys(text)
}

// confirm submits the open dialog, and waits for it to close.
func (b *tab) confirm() {
	b.Helper()
	b.click("dialog footer button:last-child")
	b.absent("dialog")
}

// press presses keys without typing them. chromedp sends a key's character even if
// the page took the key as a shortcut, which a keyboard does not.
func (b *tab) press(keys string) {
	b.Helper()
	b.do(chromedp.KeyEvent(keys, func(event *input.DispatchKeyEventParams) {
		if event.Type == input.DispatchKeyEventTypeChar {
			event.Type = input.DispatchKeyEventTypeKeyUp
		}
	}))
}

// finish moves the emulators' clock until the pool is at rest, and returns it.
func finish(h *adaptertest.Harness, id string) *pb.NodePool {
	h.T.Helper()
	h.Eventually(id+" to come to rest", func() bool { return !h.Get(id).GetReconciling() })
	return h.Settled(id)
}
