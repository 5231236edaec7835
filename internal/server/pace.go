package server

import (
	"net/http"
	"slices"
	"time"
)

// paceChunk is how much of a reply a client must take within its time.
const paceChunk = 256 << 10

// pacedWriter drops a client that is too slow to take a write. It sets a
// deadline per write, because one for the whole reply would end watches and
// waits, which can be idle for a long time.
type pacedWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	timeout time.Duration
}

// pace also bounds the time for the request's body. The server lifts that
// deadline at the body's end. Setting one fails only on a closed connection.
func pace(w http.ResponseWriter, r *http.Request, timeout time.Duration) *pacedWriter {
	p := &pacedWriter{w, http.NewResponseController(w), timeout}
	if r.ContentLength != 0 {
		_ = p.control.SetReadDeadline(time.Now().Add(timeout))
	}
	return p
}

func (p *pacedWriter) arm() { _ = p.control.SetWriteDeadline(time.Now().Add(p.timeout)) }

func (p *pacedWriter) disarm() { _ = p.control.SetWriteDeadline(time.Time{}) }

func (p *pacedWriter) Write(data []byte) (written int, err error) {
	defer p.disarm()
	for chunk := range slices.Chunk(data, paceChunk) {
		p.arm()
		n, err := p.ResponseWriter.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// WriteHeader adds the headers that HTTP asks of a refusal, in place of the gateway's.
func (p *pacedWriter) WriteHeader(code int) {
	if code == http.StatusUnauthorized {
		p.Header().Set("WWW-Authenticate", `Bearer realm="nodepoold"`)
	}
	p.ResponseWriter.WriteHeader(code)
}

// FlushError is what http.ResponseController calls.
func (p *pacedWriter) FlushError() error {
	p.arm()
	defer p.disarm()
	return p.control.Flush()
}

func (p *pacedWriter) Unwrap() http.ResponseWriter { return p.ResponseWriter }
