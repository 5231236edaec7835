package server

import (
	"net"
	"sync"
	"time"
)

const (
	// sweepEvery is how often closed connections are forgotten while no limit is
	// reached.
	sweepEvery = time.Minute
	// sweepShare keeps sweeps to a tenth of the time during a flood.
	sweepShare = 10
)

// connections counts the open connections of both listeners. It finds closed
// ones by sweeping when it needs room. Wrapping each connection to see its
// Close would cost memory: gRPC keeps a read buffer for every idle connection
// that is not a plain *net.TCPConn.
type connections struct {
	mu        sync.Mutex
	sources   map[*net.TCPConn]string
	perSource map[string]int
	// swept is when the last sweep began, and nextSweep the earliest time for
	// another.
	swept, nextSweep time.Time
}

func newConnections() *connections {
	return &connections{sources: map[*net.TCPConn]string{}, perSource: map[string]int{}}
}

// admit counts a new connection, unless there are too many.
func (c *connections) admit(conn *net.TCPConn, set *Settings) bool {
	source, now := sourceOf(conn.RemoteAddr().String()), time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	full := func() bool {
		return len(c.sources) >= set.connections || c.perSource[source] >= set.connectionsPerAddress
	}
	if (full() && !now.Before(c.nextSweep)) || now.Sub(c.swept) > sweepEvery {
		c.sweep()
		c.swept, c.nextSweep = now, now.Add(min(sweepShare*time.Since(now), time.Second))
	}
	if full() {
		return false
	}
	c.sources[conn] = source
	c.perSource[source]++
	return true
}

func (c *connections) sweep() {
	for conn, source := range c.sources {
		if raw, err := conn.SyscallConn(); err == nil && raw.Control(func(uintptr) {}) == nil {
			continue
		}
		delete(c.sources, conn)
		if c.perSource[source]--; c.perSource[source] == 0 {
			delete(c.perSource, source)
		}
	}
}

// limitedListener closes a connection past a limit at once. Left in the backlog,
// one address's connections would keep everyone else's waiting.
type limitedListener struct {
	*net.TCPListener
	server *Server
}

func (l limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		if l.server.connections.admit(conn, l.server.settings.Load()) {
			return conn, nil
		}
		l.server.telemetry.ConnectionRefused()
		_ = conn.Close() // nothing has been written
	}
}
