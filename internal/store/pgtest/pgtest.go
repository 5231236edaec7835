// Package pgtest starts a real PostgreSQL on loopback for a test.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// Password is that of every server. Tests look for it where it must not be.
const Password = "canary-database-password"

// patience only ends a test that would otherwise hang.
const patience = 3 * time.Minute

// Server is a PostgreSQL that stops when its test ends.
type Server struct {
	t         testing.TB
	bin, dir  string
	port      int
	durable   bool
	runAs     *syscall.Credential
	process   *os.Process
	hasExited chan struct{}
}

// Start starts a server, or skips the test if PostgreSQL is not installed. The
// server does not sync to disk, so its data outlives a crash of its own but not
// of the machine.
func Start(t testing.TB) *Server {
	t.Helper()
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is well formed
	if len(installed) == 0 {
		t.Skip("needs Debian's postgresql package")
	}
	// Another user could not enter the folder above t.TempDir.
	dir, err := os.MkdirTemp("", "pgtest")
	s := &Server{t: t, bin: filepath.Dir(installed[len(installed)-1]), dir: dir}
	s.must(err)
	t.Cleanup(func() {
		s.Crash()
		s.must(os.RemoveAll(dir))
	})
	if os.Geteuid() == 0 {
		s.dropRoot()
	}
	s.must(os.WriteFile(filepath.Join(dir, "password"), []byte(Password), 0o644))
	s.Run("initdb", "--pgdata=data", "--username=nodepoold", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync")
	s.port = freePort(t.Context())
	s.Recover()
	return s
}

// Durable restarts the server so that it syncs to disk, as a real one does.
func (s *Server) Durable() *Server {
	s.Crash()
	s.durable = true
	s.Recover()
	return s
}

// dropRoot is needed because PostgreSQL refuses to run as root.
func (s *Server) dropRoot() {
	account, err := user.Lookup("postgres")
	s.must(err)
	uid, err := strconv.Atoi(account.Uid)
	s.must(err)
	gid, err := strconv.Atoi(account.Gid)
	s.must(err)
	s.must(os.Chown(s.dir, uid, gid))
	s.runAs = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

// Database makes an empty database with the given settings, such as
// "work_mem = 64", and returns its URL.
func (s *Server) Database(settings ...string) string {
	s.t.Helper()
	name := "db" + strings.ToLower(rand.Text())
	s.must(s.exec("CREATE DATABASE " + name))
	for _, setting := range settings {
		s.must(s.exec("ALTER DATABASE " + name + " SET " + setting))
	}
	return s.url(name)
}

// Run runs one of PostgreSQL's programs, such as pg_dump, in the server's folder.
func (s *Server) Run(program string, args ...string) {
	s.t.Helper()
	if out, err := s.command(program, args...).CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

// Crash stops the server at once, with no checkpoint.
func (s *Server) Crash() {
	if s.process != nil {
		_ = s.process.Signal(syscall.SIGQUIT) // fails only if it has already gone
		<-s.hasExited
		s.process = nil
	}
}

// Recover starts the server after a Crash, and returns once it answers.
func (s *Server) Recover() {
	s.t.Helper()
	// A process that this one is forking may hold on to the port for a moment.
	for range 10 {
		if s.launch() {
			return
		}
	}
	text, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	s.t.Fatalf("PostgreSQL did not start:\n%s", text)
}

func (s *Server) launch() (answers bool) {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	s.must(err)
	cmd := s.command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(s.port), "-k", "", "-c", "fsync="+strconv.FormatBool(s.durable))
	cmd.Stderr = log
	s.must(cmd.Start())
	s.must(log.Close())
	exited := make(chan struct{})
	s.process, s.hasExited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // the log says more than the exit code
		close(exited)
	}()
	for start := time.Now(); s.exec("SELECT 1") != nil; {
		select {
		case <-exited:
			return false
		case <-time.After(50 * time.Millisecond):
			if time.Since(start) > patience {
				s.t.Fatal("PostgreSQL does not answer")
			}
		}
	}
	return true
}

// freePort returns one below those that the kernel hands out, so that no other
// socket takes it while the server is down.
func freePort(ctx context.Context) int {
	for {
		port := 20000 + mathrand.N(10000)
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(port))
		if !errors.Is(err, syscall.EADDRINUSE) {
			if err == nil {
				_ = listener.Close() // any other failure shows when the server starts
			}
			return port
		}
	}
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	// The test's context would kill the server before the cleanups that use it.
	cmd := exec.CommandContext(context.Background(), filepath.Join(s.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.runAs}
	return cmd
}

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://nodepoold:%s@127.0.0.1:%d/%s?sslmode=disable", Password, s.port, database)
}

func (s *Server) exec(statement string) error {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, s.url("postgres"))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }() // the statement's error is what matters
	_, err = conn.Exec(ctx, statement)
	return err
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
