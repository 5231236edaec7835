// Package emulator serves the four clouds' wire protocols on one loopback
// listener, with routes to inspect them and make them fail. It is for the demo
// and the tests; the service never knows whether it is talking to it.
package emulator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/essemu"
	"github.com/nodepoold/nodepoold/internal/emulator/gkeemu"
	"github.com/nodepoold/nodepoold/internal/emulator/okeemu"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/emulator/tkeemu"
)

// Cloud is an emulated cloud that can say how to reach it.
type Cloud interface {
	sim.Cloud
	Config(site sim.Site) *configpb.Cluster
}

// Emulator is the four clouds, listening.
type Emulator struct {
	*sim.World
	// URL is where the clouds and the control routes are.
	URL string
	// Clouds are by provider name.
	Clouds map[string]Cloud

	control http.Handler
	server  *http.Server
}

// Start listens on a loopback address.
func Start(ctx context.Context, addr string, opts sim.Options) (*Emulator, error) {
	resolved, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return nil, err
	}
	if !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("%s is not a loopback address; the emulators' control routes have no authentication", addr)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", resolved.String())
	if err != nil {
		return nil, err
	}
	w := sim.NewWorld(opts)
	e := &Emulator{World: w, URL: "http://" + listener.Addr().String(), Clouds: map[string]Cloud{
		"tke": tkeemu.New(w), "ess": essemu.New(w), "oke": okeemu.New(w), "gke": gkeemu.New(w),
	}}
	e.control = e.controlRoutes()
	e.server = &http.Server{Handler: e, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = e.server.Serve(listener) }() // it returns when Close is called
	return e, nil
}

// ServeHTTP passes a request to the cloud that claims it.
func (e *Emulator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for _, name := range configpb.ProviderNames() {
		if cloud := e.Clouds[name]; cloud.Claims(r) {
			cloud.ServeHTTP(w, r)
			return
		}
	}
	e.control.ServeHTTP(w, r)
}

// Close drops every connection.
func (e *Emulator) Close() error { return e.server.Close() }

// Pools returns the pools of all four clouds.
func (e *Emulator) Pools() []sim.Pool {
	pools := []sim.Pool{}
	for _, name := range configpb.ProviderNames() {
		pools = append(pools, e.Clouds[name].Pools()...)
	}
	return pools
}

func (e *Emulator) cloud(name string) (Cloud, error) {
	if cloud := e.Clouds[name]; cloud != nil {
		return cloud, nil
	}
	return nil, errors.New("cloud must be one of tke, ess, oke and gke")
}
