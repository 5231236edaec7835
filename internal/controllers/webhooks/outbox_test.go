package webhooks

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"go.uber.org/zap"

	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/telemetry"
)

func TestAnEventIsGivenUpAfterThreeDaysAndCounted(t *testing.T) {
	receiver := httptest.NewServer(http.NotFoundHandler())
	defer receiver.Close()
	hooks, err := Parse(&configpb.Config{Webhooks: []*configpb.Webhook{{Name: "gone", Url: receiver.URL, Format: "slack"}}})
	if err != nil {
		t.Fatal(err)
	}
	o := &Outbox{log: zap.NewNop()}
	if o.telemetry, err = telemetry.New(t.Context(), o.log); err != nil {
		t.Fatal(err)
	}
	defer o.telemetry.Close(t.Context())
	o.hooks.Store(&hooks)

	var waited time.Duration
	job := &river.Job[delivery]{JobRow: &rivertype.JobRow{MaxAttempts: delivery{}.InsertOpts().MaxAttempts}, Args: delivery{newStamp(), "gone", json.RawMessage("{}")}}
	for job.Attempt = 1; job.Attempt <= job.MaxAttempts; job.Attempt++ {
		if o.Work(t.Context(), job) == nil {
			t.Fatal("a 404 counted as a delivery")
		}
		if now := time.Now(); job.Attempt < job.MaxAttempts {
			waited += o.NextRetry(job).Sub(now)
		}
	}
	if waited < 72*time.Hour {
		t.Errorf("the tries span only %v", waited)
	}
	scraped := httptest.NewRecorder()
	o.telemetry.Metrics().ServeHTTP(scraped, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	if want := `nodepoold_webhook_deliveries_total{outcome="given_up",webhook="gone"} 1`; !strings.Contains(scraped.Body.String(), want) {
		t.Errorf("the metrics lack %s", want)
	}
}
