package main

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodepoold/nodepoold/internal/daemon"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

func TestSIGHUPTakesUpANewToken(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var printed, note strings.Builder
	cmd := root()
	cmd.SetOut(&printed)
	cmd.SetErr(&note)
	cmd.SetArgs([]string{"token", "ci"})
	check(cmd.Execute())
	token := regexp.MustCompile(`npd_\w+`).FindString(note.String())
	if strings.Contains(printed.String(), token) {
		t.Fatal("the token is in the config")
	}

	path := filepath.Join(t.TempDir(), "config.yaml")
	emulators := emulateFlags{Options: sim.Options{Clusters: 1, Clouds: []string{"gke"}}, addr: "127.0.0.1:0", writeConfig: path}
	clouds, err := emulators.start(t.Context())
	check(err)
	defer func() { check(clouds.Close()) }()
	clusters, err := os.ReadFile(path)
	check(err)

	ctx, stop := context.WithCancel(t.Context())
	started, ended := make(chan string, 1), make(chan error, 1)
	flags := &serveFlags{Options: daemon.Options{GRPCAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", DataDir: t.TempDir()}, config: path, logLevel: "error"}
	go func() {
		defer close(started)
		ended <- serve(ctx, flags, func(d *daemon.Daemon) { started <- d.HTTPAddr })
	}()
	defer func() { stop(); check(<-ended) }()
	addr := <-started
	status := func(token string) int {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/v1/clusters", nil)
		check(err)
		req.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(req)
		check(err)
		check(response.Body.Close())
		return response.StatusCode
	}
	hangUp := func(config string) {
		check(os.WriteFile(path, []byte(config), 0o600))
		self, err := os.FindProcess(os.Getpid())
		check(err)
		check(self.Signal(syscall.SIGHUP))
	}

	hangUp("clusters: [")
	if got := status("none"); got != http.StatusOK {
		t.Fatalf("after a bad config: %d", got)
	}
	hangUp(string(clusters) + "\n" + printed.String())
	for deadline := time.Now().Add(20 * time.Second); status("none") != http.StatusUnauthorized; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("authentication never came on")
		}
	}
	if got := status(token); got != http.StatusOK {
		t.Errorf("with the new token: %d", got)
	}
}
