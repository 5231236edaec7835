package plan

import (
	"path"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/state"
)

// Work is tasks, and the cloud writes that those of them which write point to.
type Work struct {
	Tasks []*state.Task
	Steps []*pb.Step
}

var changeKinds = map[state.Task_Kind]adapters.Kind{
	state.Task_CREATE:      adapters.Create,
	state.Task_UPDATE:      adapters.Update,
	state.Task_DELETE:      adapters.Delete,
	state.Task_REMOVE_NODE: adapters.RemoveNode,
	state.Task_CLOUD_ROLL:  adapters.Roll,
}

// IsStep reports whether a task makes one of the operation's steps.
func IsStep(task *state.Task) bool {
	return changeKinds[task.GetKind()] != 0 || task.GetKind() == state.Task_SETTINGS
}

// RefOf returns how to find one of a pool's natives in the cloud.
func RefOf(pool *state.Pool, native *state.Native) adapters.Ref {
	return adapters.Ref{
		Marker:     adapters.Marker{UID: pool.GetSpec().GetUid(), ID: path.Base(pool.GetSpec().GetName())},
		NativeName: native.GetName(), NativeID: native.GetId(),
	}
}

// ChangeFor puts a task to an adapter. Planning and running both use it, so
// that the adapter is asked the same question both times.
func ChangeFor(pool *state.Pool, task *state.Task, live *adapters.Pool, catalog *adapters.Catalog) *adapters.Change {
	native := pool.Native(task.GetGeneration())
	change := &adapters.Change{
		Kind: changeKinds[task.GetKind()], Ref: RefOf(pool, native), Want: proto.CloneOf(native.GetResolution()),
		Live: live, Catalog: catalog, Replace: task.GetReplace(), Upgrade: upgradeOf(pool.GetSpec()),
	}
	if len(task.GetNodes()) > 0 {
		change.Node = task.GetNodes()[0]
	}
	if task.GetSize() != nil {
		proto.Merge(change.Want.GetSpec().GetSize(), task.GetSize())
	}
	if change.Kind != adapters.Create && change.Kind != adapters.Delete {
		change.Want.Spec = overlay(live.Spec, change.Want.GetSpec(), task.GetChanges())
	}
	for _, c := range task.GetChanges() {
		change.Fields = append(change.Fields, c.GetField())
	}
	change.Fields = slices.Compact(change.Fields)
	return change
}

// builder lays out the work on one pool.
type builder struct {
	*Site
	Work
	// pool is the record as it will be stored.
	pool *state.Pool
}

func (b *builder) add(kind state.Task_Kind, native *state.Native) *state.Task {
	task := &state.Task{Kind: kind, Generation: native.GetGeneration()}
	b.Tasks = append(b.Tasks, task)
	return task
}

// write adds a copy of the task for each of the adapter's steps. It returns the
// pool as it will be after them, to plan further writes against.
func (b *builder) write(native *state.Native, live *adapters.Pool, task *state.Task) (*adapters.Pool, error) {
	if task.GetKind() == state.Task_UPDATE && len(task.GetChanges()) == 0 {
		return live, nil
	}
	task.Generation = native.GetGeneration()
	change := ChangeFor(b.pool, task, live, b.Catalog)
	steps, err := b.Site.Steps(change)
	if err != nil {
		return nil, err
	}
	for i, step := range steps {
		step.State = pb.Step_PENDING
		own := proto.CloneOf(task)
		own.Step, own.Last = int32(len(b.Steps)), i == len(steps)-1
		b.Tasks, b.Steps = append(b.Tasks, own), append(b.Steps, step)
	}
	if live == nil {
		return nil, nil
	}
	after := *live
	after.Spec = change.Want.GetSpec()
	if task.GetKind() == state.Task_REMOVE_NODE && !task.GetReplace() {
		after.Spec.Size.Desired = new(live.Target() - 1)
	}
	return &after, nil
}

// newNative adds a generation to the pool; the caller gives it its place.
func (b *builder) newNative(res *state.Resolution) *state.Native {
	b.pool.Generation++
	spec := b.pool.GetSpec()
	return &state.Native{
		Generation: b.pool.GetGeneration(), Resolution: res,
		Name: nativeName(path.Base(spec.GetName()), spec.GetUid(), b.pool.GetGeneration(), b.Traits().MaxNameLength),
	}
}

// create makes a native, or what is left of it, and waits for its nodes.
func (b *builder) create(native *state.Native, live *adapters.Pool) error {
	if live == nil {
		native.Id, native.Created = "", false
	}
	if !native.GetCreated() {
		if _, err := b.write(native, live, &state.Task{Kind: state.Task_CREATE}); err != nil {
			return err
		}
	}
	if live != nil && live.GaveUp {
		if _, err := b.write(native, live, &state.Task{Kind: state.Task_UPDATE, Changes: []*pb.Change{countChange(live, native.GetResolution())}}); err != nil {
			return err
		}
	}
	b.add(state.Task_WAIT, native).NewPool = live == nil
	return nil
}

// destroy drains and deletes a native.
func (b *builder) destroy(native *state.Native, live *adapters.Pool) error {
	if b.CanDrain {
		b.add(state.Task_DRAIN, native)
	}
	if _, err := b.write(native, live, &state.Task{Kind: state.Task_DELETE}); err != nil {
		return err
	}
	b.add(state.Task_FORGET, native)
	return nil
}

// removeNodes drains the nodes together, then removes them one by one. The
// count falls for all but the last few, as many as are replaced.
func (b *builder) removeNodes(live *adapters.Pool, nodes []*pb.Node, replaced int) (_ *adapters.Pool, err error) {
	native := b.pool.GetCurrent()
	if b.CanDrain && !live.DrainsNamed && len(nodes) > 0 {
		b.add(state.Task_DRAIN, native).Nodes = nodes
	}
	for i, node := range nodes {
		task := &state.Task{Kind: state.Task_REMOVE_NODE, Nodes: []*pb.Node{node}, Replace: i >= len(nodes)-replaced}
		if live, err = b.write(native, live, task); err != nil {
			return nil, err
		}
	}
	return live, nil
}

// setSize writes those of the counts that the live pool does not have.
func (b *builder) setSize(live *adapters.Pool, size *pb.Size) (*adapters.Pool, error) {
	want := proto.CloneOf(live.Spec)
	proto.Merge(want.GetSize(), size)
	return b.write(b.pool.GetCurrent(), live, &state.Task{Kind: state.Task_UPDATE, Size: size, Changes: Diff(b.Traits(), live.Spec, want)})
}

// drainsItself reports whether draining is nodepoold's job, and it can do it.
func (s *Site) drainsItself(live *adapters.Pool) bool { return s.CanDrain && !live.Drains }

// nobodyDrains reports whether pods would be killed with their nodes.
func (s *Site) nobodyDrains(live *adapters.Pool) bool { return !s.CanDrain && !live.Drains }
