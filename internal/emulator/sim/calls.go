package sim

import (
	"encoding/json"
	"time"
)

// keptCalls bounds the log, so that a demo left running does not grow.
const keptCalls = 10_000

// Call is one request that reached a cloud.
type Call struct {
	// Time is when the call arrived: on the real clock, and before the latency.
	Time time.Time `json:"time"`
	// Cloud is tke, ess, oke or gke.
	Cloud string `json:"cloud"`
	// Action is the vendor's name for the call, such as CreateNodePool.
	Action string `json:"action"`
	Write  bool   `json:"write"`
	// Request is a JSON object of the parameters, by their wire names.
	Request json.RawMessage `json:"request"`
}

// record stamps the call under the lock, so that the log is in order of time.
func (w *World) record(call *Call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	call.Time = time.Now()
	w.calls, w.served = append(w.calls, *call), w.served+1
	if len(w.calls) > keptCalls {
		w.calls = w.calls[1:]
	}
}

// Calls returns the latest calls, oldest first.
func (w *World) Calls() []Call {
	w.mu.Lock()
	defer w.mu.Unlock()
	return append([]Call{}, w.calls...)
}

// Served returns how many calls there have ever been.
func (w *World) Served() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.served
}

// ClearCalls empties the log.
func (w *World) ClearCalls() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls = nil
}
