package kube_test

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"

	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

// tokens holds an administrator, a user with just the role in the docs, and one
// with no role.
const tokens = "admin-token,admin,1,system:masters\nnodepoold-token,nodepoold,2\nnobody-token,nobody,3\n"

// apiServer is a real kube-apiserver and etcd, with no controllers or kubelets.
// All tests share one.
type apiServer struct {
	dir, url string
	admin    *http.Client
	programs []*exec.Cmd
}

var (
	shared      apiServer
	startShared = sync.OnceValue(shared.start)
)

func TestMain(m *testing.M) {
	defer shared.stop()
	adaptertest.Main(m)
}

func server(t *testing.T) *apiServer {
	t.Helper()
	for _, program := range []string{"kube-apiserver", "etcd"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs %s on PATH; source .ci/kube", program)
		}
	}
	if err := startShared(); err != nil {
		log, _ := os.ReadFile(filepath.Join(shared.dir, "log")) // there is none if nothing started
		t.Fatalf("%v\n%s", err, log[max(0, len(log)-4000):])
	}
	return &shared
}

func (s *apiServer) start() error {
	s.dir = sure(os.MkdirTemp("", "kube"))
	key := sure(keyutil.MarshalPrivateKeyToPEM(sure(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))))
	for name, data := range map[string][]byte{"key": key, "tokens": []byte(tokens)} {
		if err := os.WriteFile(filepath.Join(s.dir, name), data, 0o600); err != nil {
			return err
		}
	}
	etcd, port := "http://127.0.0.1:"+freePort(), freePort()
	s.url = "https://127.0.0.1:" + port
	log := sure(os.Create(filepath.Join(s.dir, "log")))
	for _, args := range [][]string{
		{"etcd", "--unsafe-no-fsync", "--listen-client-urls=" + etcd, "--advertise-client-urls=" + etcd, "--listen-peer-urls=http://127.0.0.1:0"},
		{
			"kube-apiserver", "--etcd-servers=" + etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + port,
			"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24", "--cert-dir=.", "--token-auth-file=tokens",
			"--authorization-mode=RBAC", "--disable-admission-plugins=ServiceAccount", "--service-account-issuer=" + s.url,
			"--service-account-key-file=key", "--service-account-signing-key-file=key",
		},
	} {
		cmd := exec.CommandContext(context.Background(), args[0], args[1:]...)
		cmd.Dir, cmd.Stderr = s.dir, log
		if err := cmd.Start(); err != nil {
			return err
		}
		s.programs = append(s.programs, cmd)
	}
	config := &rest.Config{Host: s.url, BearerToken: "admin-token", TLSClientConfig: rest.TLSClientConfig{CAFile: filepath.Join(s.dir, "apiserver.crt")}}
	err := wait.PollUntilContextTimeout(context.Background(), 100*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		var err error
		s.admin, err = rest.HTTPClientFor(config)
		return err == nil && s.call(ctx, http.MethodGet, "/readyz", nil, nil) == nil, nil
	})
	if err != nil {
		return err
	}
	return s.grantDocumentedRole(context.Background())
}

func (s *apiServer) grantDocumentedRole(ctx context.Context) error {
	const rbac = "/apis/rbac.authorization.k8s.io/v1/"
	role := &rbacv1.ClusterRole{}
	if err := yaml.Unmarshal(regexp.MustCompile("apiVersion: rbac[^`]+").Find(sure(os.ReadFile("../../../docs/draining.md"))), role); err != nil {
		return err
	}
	if err := s.call(ctx, http.MethodPost, rbac+"clusterroles", role, nil); err != nil {
		return err
	}
	return s.call(ctx, http.MethodPost, rbac+"clusterrolebindings", &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "nodepoold"}},
	}, nil)
}

// call makes a request as the administrator, in JSON. A patch is a merge patch, and
// body and reply may be nil.
func (s *apiServer) call(ctx context.Context, method, path string, body, reply any) error {
	var data []byte
	if body != nil {
		data = sure(json.Marshal(body))
	}
	req := sure(http.NewRequestWithContext(ctx, method, s.url+path, bytes.NewReader(data)))
	req.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	resp, err := s.admin.Do(req)
	if err != nil {
		return err
	}
	data, err = io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s", method, path, data)
	}
	if err = errors.Join(err, resp.Body.Close()); err != nil || reply == nil {
		return err
	}
	return json.Unmarshal(data, reply)
}

func (s *apiServer) stop() {
	for _, cmd := range s.programs {
		_ = cmd.Process.Kill() // it may have exited
		_ = cmd.Wait()         // reports the kill
	}
	_ = os.RemoveAll(s.dir)
}

// kubeconfig names its CA by a path relative to itself.
func (s *apiServer) kubeconfig(t *testing.T, user string) *configpb.Secret {
	t.Helper()
	secret := file(t, kubeconfigText(fmt.Sprintf("server: %q, certificate-authority: ca.crt", s.url), "token: "+user+"-token"))
	ca := sure(os.ReadFile(filepath.Join(s.dir, "apiserver.crt")))
	must(t, os.WriteFile(filepath.Join(filepath.Dir(secret.GetFile()), "ca.crt"), ca, 0o600))
	return secret
}

func kubeconfigText(cluster, user string) string {
	return fmt.Sprintf(`
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {%s}}]
users: [{name: u, user: {%s}}]`, cluster, user)
}

func file(t *testing.T, text string) *configpb.Secret {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return &configpb.Secret{Source: &configpb.Secret_File{File: path}}
}

func freePort() string {
	listener := sure(new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0"))
	defer func() { _ = listener.Close() }()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
