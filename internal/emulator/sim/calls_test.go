package sim

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestACallIsStampedOnArrivalByTheRealClock(t *testing.T) {
	w := NewWorld(Options{Latency: time.Millisecond})
	w.Advance(time.Hour)
	var handled time.Time
	sent := time.Now()
	w.Serve(httptest.NewRecorder(), nil, Call{}, nil, func(http.ResponseWriter) { handled = time.Now() })
	if at := w.Calls()[0].Time; at.Before(sent) || at.Add(w.Latency).After(handled) {
		t.Errorf("stamped %v, but sent %v and handled %v", at, sent, handled)
	}
}
