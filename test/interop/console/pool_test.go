package interop_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/chromedp/chromedp/kb"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

func dayTwo(b *tab, h *adaptertest.Harness) {
	oke := h.On(b.T, "oke")
	pool := oke.Create("busy", small)
	b.open("/#/" + pool.GetName())
	b.see(".stats", "3 / 3")

	b.press("r")
	b.keys("4")
	b.see("dialog .changes", "3 → 4")
	b.see("dialog .price", "+", "USD")
	b.keys(kb.Enter)
	b.absent("dialog")
	b.wantSent(":resize", `"desired":4`, `"requestId"`, pool.GetEtag())
	finish(oke, "busy")
	b.see(".stats", "4 / 4")

	must(b.T, h.Emulator.Clouds["oke"].Resize(oke.CloudPool("busy").ID, 2))
	b.until("drift", func() bool {
		h.Emulator.Advance(adaptertest.Delay)
		return len(oke.Refresh("busy").GetStatus().GetDrift()) > 0
	})
	b.see(".drift tr", "size.desired", "4", "2")
	b.click(key("Repair"))
	b.confirm()
	finish(oke, "busy")
	b.absent(".drift")

	oke.Update("busy", "labels", `{"labels": {"team": "ml"}}`)
	b.see(".stat", "Outdated nodes4")
	b.see(".node", "Outdated")
	b.click(key("Roll"))
	b.confirm()
	finish(oke, "busy")
	b.see(".operation", "Roll", "Done", "4 / 4")
	b.see(".stat", "Outdated nodes0")

	b.click(key("Delete"))
	b.see("dialog .steps", "DeleteNodePool")
	b.fill("[name=confirm]", "bus")
	b.see("dialog .danger:disabled")
	b.keys("y")
	b.confirm()
	b.until("the pool to go", func() bool {
		h.Emulator.Advance(adaptertest.Delay)
		return eval[bool](b, `document.body.innerText.includes('This pool is gone')`)
	})
}

func adopt(b *tab, h *adaptertest.Harness) {
	gke := h.On(b.T, "gke")
	b.open("/#/?q=gke+foreign-7")
	b.click(row(gke.Name("foreign-7")))
	b.see(".title", "Unmanaged")
	b.absent(key("Resize"))
	b.click(key("Adopt"))
	b.click("[name=externalSize]")
	b.confirm()
	b.see(".spec", "mode: EXTERNAL")
	if !gke.Get("foreign-7").GetStatus().GetManaged() {
		b.Error("the pool is not managed")
	}
	b.click(key("Release"))
	b.confirm()
	b.see(".title", "Unmanaged")
}

func hostileText(b *tab, h *adaptertest.Harness) {
	const markup = `<img src=x onerror=alert(1)><b>bold</b>`
	tke := h.On(b.T, "tke")
	pool := tke.Create("odd", small, fmt.Sprintf(`{"tke": {"nodeConfig": {"bootScript": %q}}}`, markup))
	// The emulators choose their own names and messages, so the proxy supplies these.
	rewrite := strings.NewReplacer(`"zone":`, `"error": "`+markup+`", "zone":`, "/nodes/", "/nodes/<i>", `"verb":`, `"warnings": ["`+markup+`"], "verb":`)
	b.set(func() {
		b.after = func(r *http.Response) error {
			if path := r.Request.URL.Path; !strings.HasSuffix(path, "/nodes") && path != "/v1/operations" {
				return nil
			}
			body, err := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewBufferString(rewrite.Replace(string(body))))
			r.Header.Del("Content-Length")
			return err
		}
	})
	b.open("/#/" + pool.GetName())
	b.see(".spec", markup)
	b.see(".node", "<i>ins-", markup)
	b.see(".operation .notice", markup)
	b.click(".node button")
	b.see("dialog", "<i>ins-")
	b.absent(":is(main, dialog) :is(img, b, i)")
}

func signIn(b *tab, h *adaptertest.Harness) {
	pool := h.On(b.T, "oke").Create("guarded", small)
	access := &configpb.Access{}
	for role, cluster := range map[string]string{"viewer": "oke-demo", "operator": "*", "admin": "*"} {
		access.Tokens = append(access.Tokens, &configpb.Token{Name: role, Sha256: fmt.Sprintf("%x", sha256.Sum256([]byte("secret-"+role)))})
		access.Bindings = append(access.Bindings, &configpb.Binding{Role: role, Subjects: []string{"token:" + role}, Clusters: []string{cluster}})
	}
	h.Start.Config.Access = access
	must(b.T, config.Complete(h.Start.Config, ""))
	h.Restart()
	b.set(func() { b.backend = h.Daemon.HTTPAddr })
	as := func(role string) {
		b.fill("#token", "secret-"+role+kb.Enter)
		b.see(".caller", "token:"+role)
	}

	b.open("/#/" + pool.GetName())
	b.fill("#token", "wrong"+kb.Enter)
	b.see(".signin", "not accepted")

	as("viewer")
	b.see(key("Resize") + `[aria-disabled][title*="operator role"]`)
	b.click(key("Resize"))
	b.press("rf") // an open dialog would swallow the f
	b.see(key("New pool") + "[aria-disabled]")
	b.see(".shown", "31 pools")
	b.click(row(pool.GetName()))
	b.click(key("Sign out"))
	b.wait(`sessionStorage.length === 0`)

	as("operator")
	b.see(key("Resize") + ":not([aria-disabled])")
	b.see(key("Release") + `[aria-disabled][title*="admin role"]`)
	b.click(key("Sign out"))

	as("admin")
	b.click(key("Release"))
	b.confirm()
	b.press("o")
	b.click(key("Audit trail"))
	b.see(".audit tr", "token:admin", "Release", "guarded")
	if leaked := b.sent("secret-"); len(leaked) > 0 {
		b.Errorf("the token is in a URL or a body: %q", leaked)
	}

	// A token that stops working leads back to the sign-in page.
	b.set(func() { b.before = func(r *http.Request) { r.Header.Set("Authorization", "Bearer revoked") } })
	b.server.CloseClientConnections()
	b.see(".signin", "not accepted")
}
