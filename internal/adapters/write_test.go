package adapters

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
)

func newRun() *Run {
	return &Run{Step: &pb.Step{Action: "Modify"}, Key: "k", Memo: map[string]string{}}
}

func TestMemosKeepTheirValuesAndTheirStoredForm(t *testing.T) {
	const (
		text  Memo[string]       = "text"
		count Memo[int32]        = "count"
		spec  Memo[*pb.NodePool] = "spec"
	)
	run := newRun()
	if text.Has(run) || count.Has(run) || count.Get(run) != 0 || spec.Get(run) != nil {
		t.Error("an empty memo has values")
	}
	want := &pb.NodePool{Size: &pb.Size{Min: new(int32(0))}}
	text.Set(run, "asa-1")
	count.Set(run, 0)
	count.ForStep(run).Set(run, 4)
	spec.Set(run, want)
	if text.Get(run) != "asa-1" || run.Memo["text"] != "asa-1" || !count.Has(run) || count.Get(run) != 0 || !proto.Equal(spec.Get(run), want) {
		t.Errorf("got %v", run.Memo)
	}
	if next := (&Run{Key: "next", Memo: run.Memo}); count.ForStep(run).Get(run) != 4 || count.ForStep(next).Has(next) {
		t.Errorf("a step's value is not its own: %v", run.Memo)
	}
}

func TestWriteIsMadeOnceAndThenWaitedFor(t *testing.T) {
	for name, patience := range map[string]*Patience{"by looks": {Looks: 3}, "by time": {Within: 3 * time.Second}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, sent := patience.Write(newRun()), 0
				send := func() error { sent++; return nil }
				for range 4 {
					if progress, err := w.Once(false, "the tag", send); err != nil || progress.State != Working {
						t.Fatalf("got %+v, %v", progress, err)
					}
					time.Sleep(time.Second)
				}
				if _, err := w.Once(false, "the tag", send); ClassOf(err) != Refused || !strings.Contains(err.Error(), "the tag") {
					t.Errorf("an overdue write gave %v", err)
				}
				if progress, err := w.Once(true, "the tag", send); err != nil || progress.State != Done || sent != 1 {
					t.Errorf("got %+v, %v after %d writes", progress, err, sent)
				}
			})
		})
	}
}

func TestOnlyAnUnansweredWriteIsHeldBack(t *testing.T) {
	patience := &Patience{Doubt: func(*Error) (int, bool) { return 2, true }}
	for class, want := range map[Class]int{Unavailable: 2, Busy: 4} {
		w, sent := patience.Write(newRun()), 0
		for range 4 {
			_, _ = w.Once(false, "", func() error { sent++; return &Error{Class: class} })
		}
		if sent != want || w.Accepted() || w.InDoubt() != (class == Unavailable) || w.Aside("other").InDoubt() {
			t.Errorf("%s: sent %d times, want %d; the memo is %v", class, sent, want, w.run.Memo)
		}
	}
}
