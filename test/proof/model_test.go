package proof

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/nodepoold/nodepoold/internal/problem"
)

type verb string

const (
	create  verb = "create"
	relabel verb = "relabel"
	resize  verb = "resize"
	remove  verb = "delete"
	// end is an operation's end, and read the last look at a pool.
	end  verb = "end"
	read verb = "read"
)

// content is the part of a spec that the clients change. No label is used twice,
// so equal contents have equal etags. The zero value is a pool that is not there.
type content struct {
	label   string
	desired int32
}

// event is a call and its answer, or the end of an operation.
type event struct {
	pool string
	verb verb
	// content is what was asked for, or what an end or a read showed.
	content content
	// etagOf is what the pool held when the etag that was sent was read.
	etagOf *content
	// refusal is "" if the call was accepted, or the operation succeeded.
	refusal problem.Reason
	// operation is the one that was made, that ended, or that was in the way.
	operation string
}

// poolState is a pool as a single server would keep it.
type poolState struct {
	content  content
	running  string
	deleting bool
}

// model says what may follow what, if all replicas are to act as one server.
var model = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byPool := map[string][]porcupine.Operation{}
		for _, op := range history {
			byPool[op.Input.(event).pool] = append(byPool[op.Input.(event).pool], op)
		}
		return slices.Collect(maps.Values(byPool))
	},
	Init:              func() any { return poolState{} },
	Step:              func(s, e, _ any) (bool, any) { return s.(poolState).step(e.(event)) },
	DescribeOperation: func(e, _ any) string { return fmt.Sprintf("%+v", e) },
}

func (s poolState) step(e event) (possible bool, next poolState) {
	exists, etagHolds := s.content != content{}, e.etagOf == nil || *e.etagOf == s.content
	switch {
	case e.verb == read:
		return e.content == s.content && s.running == "", s
	case e.verb == end:
		return s.ended(e)
	case e.refusal == problem.AlreadyExists:
		return exists, s
	case e.refusal == problem.NotFound:
		return !exists, s
	case e.refusal == problem.EtagMismatch:
		return exists && !etagHolds, s
	case e.refusal == problem.OperationInProgress && e.operation != "":
		return e.operation == s.running && e.verb != remove, s
	case e.refusal != "":
		return true, s
	}
	next = poolState{content: s.content, running: e.operation}
	switch e.verb {
	case create:
		next.content, possible = e.content, !exists
	case relabel:
		next.content.label, possible = e.content.label, exists && s.running == ""
	case resize:
		next.content.desired, possible = e.content.desired, exists && !s.deleting
	default:
		next.deleting, possible = true, exists
	}
	return possible && etagHolds, next
}

func (s poolState) ended(e event) (possible bool, next poolState) {
	switch {
	case e.operation != s.running:
		return true, s // another has taken over
	case e.refusal != "":
		return e.refusal != problem.Superseded, poolState{content: s.content}
	case s.deleting:
		return true, poolState{}
	}
	return e.content == s.content, poolState{content: s.content}
}

func TestModelTellsRightFromWrong(t *testing.T) {
	first := content{"first", 3}
	made, done := event{verb: create, content: first, operation: "1"}, event{verb: end, content: first, operation: "1"}
	relabelled := event{verb: relabel, content: content{label: "second"}, etagOf: &first, operation: "2"}
	for name, c := range map[string]struct {
		events []event
		want   bool
	}{
		"a create, then an update": {[]event{made, done, relabelled}, true},
		"two creates":              {[]event{made, done, made}, false},
		"two operations at once":   {[]event{made, relabelled}, false},
		"a lost create":            {[]event{made, done, {verb: read}}, false},
		"an operation with no end": {[]event{made, {verb: read, content: first}}, false},
		"an etag used twice":       {[]event{made, done, relabelled, {verb: end, content: content{"second", 3}, operation: "2"}, relabelled}, false},
	} {
		var history []porcupine.Operation
		for i, e := range c.events {
			history = append(history, porcupine.Operation{Input: e, Call: int64(2 * i), Return: int64(2*i + 1)})
		}
		equal(t, name, porcupine.CheckOperations(model, history), c.want)
	}
}
