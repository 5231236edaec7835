package webhooks_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/controllers/webhooks"
)

func successes(name string) *configpb.Webhook {
	return &configpb.Webhook{Name: name, Events: []string{"operation.succeeded"}}
}

func TestAReceiverThatIsDownForADayLosesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.answer("down", http.StatusServiceUnavailable)
		r.Create("a", adaptertest.Small)
		r.Create("b", adaptertest.Small)
		// The service is stopped between tries, since a day of its idle polls takes minutes to simulate.
		halfAnHour := func() {
			r.Stop()
			time.Sleep(30 * time.Minute)
			r.Restart()
			time.Sleep(5 * time.Second)
		}
		for range 48 {
			halfAnHour()
		}
		r.hears("down")

		r.answer("down", 0)
		halfAnHour()
		r.hears("down", "operation.succeeded a", "operation.succeeded b")
		tries := map[string]int{}
		for _, p := range r.got("down") {
			tries[p.header.Get("Webhook-Id")]++
		}
		for id, n := range tries {
			if len(tries) != 2 || n < 48 || n > 60 {
				t.Errorf("%s is one of %d IDs and had %d tries; want 2 IDs, and a try about every half hour", id, len(tries), n)
			}
		}
	}, successes("down"))
}

func TestAReceiverThatHangsHoldsUpNothingElse(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.answer("hangs", hang)
		r.Create("a", adaptertest.Small)
		want, start := []string{"operation.succeeded a"}, time.Now()
		// More than it has workers.
		for owner := range strings.FieldsSeq("b c d e f g h i j") {
			r.Do(r.UpdateRequest("a", "owner", `{"owner":"`+owner+`"}`))
			want = append(want, want[0])
		}
		if r.hears("well", want...); time.Since(start) > 10*time.Second {
			t.Errorf("the changes and their events took %v of simulated time, as if they had waited for a timeout", time.Since(start))
		}

		r.Restart()
		r.answer("hangs", 0)
		time.Sleep(time.Minute)
		r.hears("hangs", want...)
	}, successes("hangs"), successes("well"))
}

func TestNoRedirectIsFollowed(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.answer("moved", http.StatusTemporaryRedirect)
		r.Create("a", adaptertest.Small)
		time.Sleep(time.Minute)
		if len(r.got("elsewhere")) > 0 || len(r.got("moved")) < 2 {
			t.Errorf("the redirect's target got %d requests and the receiver %d; want none, and further tries", len(r.got("elsewhere")), len(r.got("moved")))
		}
	}, successes("moved"))
}

func TestAMistakeNamesItsKeyAndNoSecret(t *testing.T) {
	const url = "https://example.com/canary"
	for key, hook := range map[string]*configpb.Webhook{
		"url: give either":        {Secret: secret(t, key)},
		"url: it is not a URL":    {Url: "example.com/canary", Format: "slack"},
		"urlFrom: it is not":      {UrlFrom: secret(t, "canary"), Format: "slack"},
		"secret: say where":       {Url: url},
		"secret: it must be":      {Url: url, Secret: secret(t, "canary")},
		"format":                  {Url: url, Format: "teams"},
		"events[1]":               {Url: url, Format: "slack", Events: []string{"pool.missing", "pool.lost"}},
		"filter":                  {Url: url, Format: "slack", Filter: "colour = red"},
		"name: first is there tw": {Url: url, Format: "slack", Name: "first"},
	} {
		_, err := webhooks.Parse(&configpb.Config{Webhooks: []*configpb.Webhook{{Name: "first", Url: url, Format: "Slack"}, hook}})
		if err == nil || !strings.HasPrefix(err.Error(), "webhooks[1]."+key) || strings.Contains(err.Error(), "canary") {
			t.Errorf("got %v, want webhooks[1].%s and no secret", err, key)
		}
	}
}

func TestAFailureDoesNotQuoteTheURL(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	hooks, err := webhooks.Parse(&configpb.Config{Webhooks: []*configpb.Webhook{{UrlFrom: secret(t, gone.URL+"/canary?token=canary"), Format: "slack"}}})
	must(t, err)
	if err := hooks[0].Test(t.Context()); err == nil || strings.Contains(err.Error()+hooks[0].Name, "canary") {
		t.Errorf("%s got %v, want an error and no secret", hooks[0].Name, err)
	}
}
