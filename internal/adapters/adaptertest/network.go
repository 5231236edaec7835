package adaptertest

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"syscall"

	"google.golang.org/grpc/test/bufconn"
)

// connectionBuffer is how much a connection holds before its writer waits.
const connectionBuffer = 32 << 10

// network is loopback TCP in memory. A bubble's clock stands still while anything
// in it waits on a real socket.
type network struct {
	// listeners has each memoryListener by its address.
	listeners sync.Map
	lastPort  atomic.Int32
}

// listen takes a new port if the address has none.
func (n *network) listen(addr *net.TCPAddr) (net.Listener, error) {
	l := memoryListener{bufconn.Listen(connectionBuffer), &net.TCPAddr{IP: addr.IP, Port: addr.Port}}
	if addr.Port == 0 {
		l.addr.Port = int(n.lastPort.Add(1))
	}
	n.listeners.Store(l.addr.String(), l)
	return l, nil
}

func (n *network) dial(ctx context.Context, addr string) (net.Conn, error) {
	if l, ok := n.listeners.Load(addr); ok {
		return l.(memoryListener).DialContext(ctx)
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
}

type memoryListener struct {
	*bufconn.Listener
	addr *net.TCPAddr
}

func (l memoryListener) Addr() net.Addr { return l.addr }

func (l memoryListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return memoryConn{conn, l.addr}, nil
}

// memoryConn has a loopback address. With bufconn's own, the server would take it
// for its gateway's.
type memoryConn struct {
	net.Conn
	addr *net.TCPAddr
}

func (c memoryConn) LocalAddr() net.Addr  { return c.addr }
func (c memoryConn) RemoteAddr() net.Addr { return c.addr }
