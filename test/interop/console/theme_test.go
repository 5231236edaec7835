package console_test

import (
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
)

// prefer sets the system's choice of light or dark.
func (b *tab) prefer(scheme string) {
	b.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	must(b.T, err)
}

func lightAndDark(b *tab, _ *adaptertest.Harness) {
	looks := func(scheme string) {
		b.Helper()
		b.see("h1")
		b.wait(`(s => (s.backgroundColor.match(/\d+/) < 64 && s.color.match(/\d+/) > 192 && 'dark') ||
			(s.backgroundColor.match(/\d+/) > 192 && s.color.match(/\d+/) < 64 && 'light'))(getComputedStyle(document.body)) === %q`, scheme)
	}
	b.prefer("dark")
	b.open("/")
	looks("dark")
	b.prefer("light")
	looks("light")

	b.press("t")
	looks("dark")
	b.open("/docs")
	looks("dark")

	// Back at the system's choice, the page follows the system again.
	b.click(".theme")
	looks("light")
	b.prefer("dark")
	looks("dark")
}
