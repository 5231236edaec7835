package interop_test

import (
	"fmt"
	"net/http"

	"github.com/chromedp/chromedp/kb"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

const small = `{"shape": {"vcpus": 4, "memoryGib": 16}, "size": {"desired": 3}}`

func row(name string) string { return fmt.Sprintf(".row[data-name=%q]", name) }

func liveFleet(b *tab, h *adaptertest.Harness) {
	tke, ess, gke := h.On(b.T, "tke"), h.On(b.T, "ess"), h.On(b.T, "gke")
	b.open("/")
	b.see(".shown", "120 pools")
	if rows := eval[int](b, `document.querySelectorAll('.rows .row').length`); rows == 0 || rows > 50 {
		b.Errorf("%d of 120 rows exist, want only those near the view", rows)
	}

	op := tke.Begin(tke.CreateRequest("live", small, `{"allocation": {"capacityType": "SPOT"}}`))
	b.see(row(tke.Name("live")), "Creating", "0 / 3")
	must(b.T, tke.Finish(op))
	b.see(row(tke.Name("live")), "Ready", "3 / 3", "4 vCPU · 16 GiB", "100%")
	yuan, dollars := ess.Create("live", small).GetStatus().GetHourlyCost(), tke.Get("live").GetStatus().GetHourlyCost()
	gke.Create("live", small)
	b.see(row(gke.Name("live"))+" .cost-cell", "unknown")

	b.fill("input[type=search]", "live")
	b.see(".shown", "3 of 123 pools")
	b.see(".stats", yuan.GetAmount()+" CNY", dollars.GetAmount()+" USD", "unknown for 1 pool", "33%")
	b.see(`.bar[data-cloud=tke]:has([aria-label="0 on demand, 3 spot"])`, "3 / 3")

	must(b.T, h.Emulator.Clouds["tke"].Resize(tke.CloudPool("live").ID, 2))
	must(b.T, tke.Sync())
	b.see(row(tke.Name("live")), "Drift")

	ess.Fault(sim.Fault{Kind: sim.Denied})
	b.Cleanup(h.Emulator.ClearFaults)
	if ess.Sync() == nil {
		b.Fatal("the sync passed although the cloud refuses it")
	}
	b.see(row(ess.Name("live")), "Stale")
	b.see(".notice", "No answer from ess-demo")
	h.Emulator.ClearFaults()
	must(b.T, ess.Sync())
	b.absent(".notice")

	gke.Delete("live")
	b.absent(row(gke.Name("live")))
}

func watchResumes(b *tab, h *adaptertest.Harness) {
	oke := h.On(b.T, "oke")
	oke.Create("brief", small)
	b.open("/")
	b.see(row(oke.Name("brief")), "3 / 3")
	snapshots := func() int { return len(b.sent(":watch ")) }

	b.server.CloseClientConnections()
	oke.Resize("brief", 4)
	b.see(row(oke.Name("brief")), "4 / 4")
	b.wantSent(":watch?resumeToken=")
	if snapshots() != 1 {
		b.Errorf("the console asked for %d snapshots, want 1 and then to resume", snapshots())
	}

	// The pool goes while the console is cut off, and the service no longer knows its token.
	b.set(func() { b.before = func(r *http.Request) { r.URL.Path = "/v1/unreachable" } })
	b.server.CloseClientConnections()
	b.see(".link", "Reconnecting")
	oke.Delete("brief")
	b.set(func() {
		b.before = func(r *http.Request) {
			if r.URL.Query().Has("resumeToken") {
				r.URL.RawQuery = "resumeToken=1.another-store"
			}
		}
	})
	b.absent(row(oke.Name("brief")))
	b.see(".link", "Live")
}

func keyboard(b *tab, _ *adaptertest.Harness) {
	b.open("/#/?view=unmanaged")
	b.see(".rows .row")
	b.keys("j" + kb.End)
	b.see(`.row[aria-selected=true][aria-rowindex="121"]`, "foreign-30")
	b.press("/")
	b.keys("oke foreign-2" + kb.ArrowDown + "jjk" + kb.Enter)
	b.see(".title", "oke-demo", "foreign-20")

	b.press("?")
	b.see("dialog", "Keyboard shortcuts")
	b.keys(kb.Escape)
	b.absent("dialog")
	const background = `getComputedStyle(document.body).backgroundColor`
	before := eval[string](b, background)
	b.press("t")
	b.wait(background+` !== %q`, before)

	b.press("f")
	b.see("h1", "Fleet")
	b.press("n")
	b.wait(`document.activeElement.id === 'pool-id'`)
	b.keys("front") // all five are shortcuts outside an input
	b.wait(`document.activeElement.value === 'front'`)
}

func reference(b *tab, _ *adaptertest.Harness) {
	b.open("/docs")
	b.see("#ResizeNodePool", "POST", "/v1/clusters/{cluster}/nodePools/{nodePool}:resize", "desired", "The new total of nodes")
	b.wait(`[...document.querySelectorAll('a[href^="#"]')].every(a => document.getElementById(a.hash.slice(1)))`)
	b.press("/")
	b.keys("gvisor")
	b.wait(`document.getElementById('ResizeNodePool').hidden`)
	b.see("article:not([hidden])", "GVISOR", "needs the cos image")
}
