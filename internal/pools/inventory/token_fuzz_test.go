package inventory

import (
	"testing"

	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store"
)

func FuzzResumeToken(f *testing.F) {
	for _, token := range []string{"", "0.ours", "7.ours", "7.theirs", "-1.ours", "9223372036854775807.ours", ".", "7"} {
		f.Add(token)
	}
	inv := &Inventory{store: &store.Store{ID: "ours"}, floor: 5, revision: 9, events: []event{{revision: 6}, {revision: 9}}}
	f.Fuzz(func(t *testing.T, token string) {
		revision, err := parseToken(token, "ours")
		if err != nil {
			if !problem.Is(err, problem.InvalidSpec) && !problem.Is(err, problem.WatchExpired) {
				t.Errorf("%q gives %v", token, err)
			}
			return
		}
		if again, err := parseToken(inv.token(revision), "ours"); err != nil || again != revision {
			t.Errorf("%d comes back as %d, with %v", revision, again, err)
		}
		if _, err := parseToken(token, "theirs"); err == nil {
			t.Errorf("%q works on two databases", token)
		}
		if _, _, err := inv.eventsAfter(revision); (err == nil) != (revision >= 5 && revision <= 9) {
			t.Errorf("resuming after %d gives %v", revision, err)
		}
	})
}
