package console_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
)

// securityPolicy does from within each page what injected code would, and expects the browser to refuse.
func securityPolicy(b *tab, _ *adaptertest.Harness) {
	var reached atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer elsewhere.Close()
	b.provoking.Store(true)

	// Each resolves to true if the browser allowed it.
	attempts := map[string]string{
		"markup from a string":      `(add('div').innerHTML = '<b></b>', true)`,
		"a Trusted Types policy":    `Boolean(trustedTypes.createPolicy('any', {}))`,
		"an inline script":          `(add('script').append('window.ran = true'), Boolean(window.ran))`,
		"an inline style":           `(add('style').append('body { --ran: 1 }'), getComputedStyle(document.body).getPropertyValue('--ran') === '1')`,
		"a call to another origin":  `fetch(elsewhere, {mode: 'no-cors'}).then(() => true)`,
		"a style of another origin": `new Promise(end => add('link', {rel: 'stylesheet', href: elsewhere, onload: () => end(true), onerror: () => end(false)}))`,
		// The reply is no image, so only the count of requests tells.
		"an image of another origin": `new Promise(end => add('img', {src: elsewhere, onerror: () => end(false)}))`,
	}
	for _, page := range []string{"/", "/docs"} {
		b.open(page)
		b.see("h1")
		for what, attempt := range attempts {
			allowed := await[bool](b, `(async (elsewhere, add) => %s)(%q,
				(tag, properties) => document.body.appendChild(Object.assign(document.createElement(tag), properties))).catch(() => false)`, attempt, elsewhere.URL)
			if reached.Swap(0) > 0 || allowed {
				b.Errorf("%s allows %s", page, what)
			}
		}

		// A page of the same origin with no policy of its own can look into a frame that loaded.
		b.open("/healthz")
		if await[bool](b, `new Promise(end => document.body.append(Object.assign(document.createElement('iframe'),
			{src: %q, onload: event => end(Boolean(event.target.contentDocument))})))`, page) {
			b.Errorf("%s can be framed", page)
		}
	}
}
