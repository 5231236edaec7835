package webhooks_test

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/daemon"
)

func TestMain(m *testing.M) { adaptertest.Main(m) }

var key = "whsec_" + base64.StdEncoding.EncodeToString([]byte("a key of well over twenty-four bytes"))

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func secret(t testing.TB, text string) *configpb.Secret {
	file := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(file, []byte(text), 0o600))
	return &configpb.Secret{Source: &configpb.Secret_File{File: file}}
}

// post is one request that a receiver has had.
type post struct {
	header http.Header
	body   []byte
	// taken says that it was answered with a success.
	taken bool
}

// hang is the status of a receiver that never answers.
const hang = -1

// receivers stands in for the network. A receiver is known by its URL's last segment.
type receivers struct {
	t  testing.TB
	mu sync.Mutex
	// statuses has the answer of each receiver that does not take events.
	statuses map[string]int
	posts    map[string][]post
}

func (r *receivers) answer(name string, status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.statuses[name] = status
}

// RoundTrip checks every signature with the Standard Webhooks library, as a receiver would.
func (r *receivers) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	name := path.Base(req.URL.Path)
	if verifier, err := standardwebhooks.NewWebhook(key); err != nil || (name != "slack" && verifier.Verify(body, req.Header) != nil) {
		r.t.Errorf("%s got a request that does not verify: %v", name, req.Header)
	}
	r.mu.Lock()
	status := r.statuses[name]
	r.posts[name] = append(r.posts[name], post{req.Header, body, status == 0})
	r.mu.Unlock()
	if status == hang {
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	return &http.Response{StatusCode: max(status, http.StatusNoContent), Header: http.Header{"Location": {"http://receiver.invalid/elsewhere"}}, Body: http.NoBody}, nil
}

func (r *receivers) got(name string) []post {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.posts[name]
}

// envelope is what CloudEvents 1.0 requires, and the data.
type envelope struct {
	SpecVersion, ID, Source, Type, Subject string
	Data                                   json.RawMessage
}

// events returns those that a receiver has taken.
func (r *receivers) events(name string) (all []*pb.Event) {
	for _, p := range r.got(name) {
		var e envelope
		event := &pb.Event{}
		must(r.t, json.Unmarshal(p.body, &e))
		must(r.t, protojson.Unmarshal(e.Data, event))
		equal(r.t, "the envelope", []string{e.SpecVersion, e.ID, e.Source, e.Type, e.Subject, p.header.Get("Content-Type")},
			[]string{"1.0", p.header.Get("Webhook-Id"), "nodepoold", event.GetType(), event.GetSubject(), "application/cloudevents+json"})
		if p.taken {
			all = append(all, event)
		}
	}
	return all
}

type rig struct {
	*adaptertest.Harness
	*receivers
	// told is how many events of each receiver have been checked.
	told map[string]int
}

// simulate runs the service on ESS. Each webhook posts to a receiver of its name.
func simulate(t *testing.T, test func(*testing.T, *rig), hooks ...*configpb.Webhook) {
	t.Helper()
	adaptertest.Simulate(t, func(t *testing.T) {
		network := &receivers{t: t, statuses: map[string]int{}, posts: map[string][]post{}}
		for _, hook := range hooks {
			if hook.Url = "http://receiver.invalid/" + hook.GetName(); hook.GetFormat() != "slack" {
				hook.Secret = secret(t, key)
			}
		}
		test(t, &rig{receivers: network, told: map[string]int{}, Harness: adaptertest.Start(t, "ess", adaptertest.Options{
			Config: func(c *configpb.Config) { c.Webhooks, c.PollInterval = hooks, durationpb.New(time.Second) },
			Daemon: func(o *daemon.Options) { o.WebhookTransport = network },
		})})
	})
}

// hears wants a receiver's new events to be these, in any order. Each is a type, the last
// segment of a subject, and any reason.
func (r *rig) hears(name string, want ...string) {
	r.T.Helper()
	time.Sleep(3 * time.Second)
	events := r.events(name)
	got, wanted := map[string]int{}, map[string]int{}
	for _, event := range events[r.told[name]:] {
		subject := path.Base(event.GetSubject())
		if strings.HasPrefix(event.GetSubject(), "rollouts/") {
			subject = "rollout"
		}
		got[strings.TrimSpace(event.GetType()+" "+subject+" "+event.GetReason())]++
	}
	for _, text := range want {
		wanted[text]++
	}
	r.told[name] = len(events)
	equal(r.T, "the events of "+name, got, wanted)
}
