package sequence

import (
	"cmp"
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/emulator/okeemu"
	"github.com/nodepoold/nodepoold/internal/fields"
	"github.com/nodepoold/nodepoold/internal/pools/plan"
)

// Each field with no edit in edits_test.go joins the sequences through its binding's
// example. Its topic is its path, with a key for one entry of a map or of native.

var (
	// handEdited are the fields that edits_test.go changes.
	handEdited = []string{
		"shape", "image", "allocation", "size", "kubernetesVersion", "labels", "taints", "tags",
		"bootDisk.sizeGib", "bootDisk.type", "upgrade", "deletionProtection", "clusterSettings",
	}
	exampleLeaves = slices.DeleteFunc(
		fields.Leaves(new(pb.NodePool).ProtoReflect().Descriptor(), func(protoreflect.MessageDescriptor) bool { return false }),
		func(path fields.Path) bool { return isHandEdited(path.String()) })
)

func isHandEdited(path string) bool {
	return slices.ContainsFunc(handEdited, func(outer string) bool { return fields.Within(path, outer) })
}

// example is a binding's, with what it did to a pool at rest when nothing else happened.
type example struct {
	adapters.Field
	spec   *pb.NodePool
	values values
	// gives holds the emulator's settings that it changed, with their new values.
	gives map[string]string
	// words are those of its own that it added to a script.
	words []string
	// needsPlace says that it works only with its own shape and zones.
	needsPlace bool
	// bound says that it needs all the rest of its spec too.
	bound bool
	// proof is what shows that a pool has it, whatever other fields are set.
	proof *example
}

// examples are by backing.
var examples = map[backing][]*example{}

// learnExamples puts each example on a pool and takes it off again. One that needs more
// than a shape and zones, such as a reservation, is left to learnBound.
func learnExamples(t *testing.T, shared *fixtures) { learnOn(t, shared, false) }

// learnBound does so with the rest, each with all that its example has.
func learnBound(t *testing.T, shared *fixtures) {
	learnExamples(t, shared)
	learnOn(t, shared, true)
}

func learnOn(t *testing.T, shared *fixtures, bound bool) {
	for _, on := range backings {
		plain := examples[on]
		if on.bound = bound; examples[on] != nil {
			continue
		}
		synctest.Test(t, func(t *testing.T) {
			m := &machine{reached: tally{}, learning: true}
			defer m.close()
			m.begin(shared, on, false, true)
			m.given(0)
			examples[on] = []*example{}
			for _, row := range m.cluster.Adapter.Traits().Fields {
				if row.Example != "" && !isHandEdited(row.Path) && !slices.ContainsFunc(plain, func(e *example) bool { return e.Path == row.Path }) {
					m.learn(t, row)
				}
			}
			for _, e := range examples[on] {
				e.proof = e.alone(on)
			}
			if m.broken != nil {
				t.Fatalf("%s\n%s", m.broken.text, strings.Join(m.trace, "\n"))
			}
		})
	}
}

func (m *machine) learn(t *testing.T, row adapters.Field) {
	e := &example{Field: row, spec: &pb.NodePool{}, gives: map[string]string{}, bound: m.bound}
	must(protojson.Unmarshal([]byte(row.Example), e.spec))
	e.values = valuesOf(e.spec)
	applied := func(spec *pb.NodePool) (_ map[string]string, err error) {
		if !proto.Equal(spec, plan.SpecOf(m.pool())) {
			err = m.carryOut(m.apply(spec, "*", consenting()))
		}
		return get(m.cloud.Settings(m.livePools()[0].ID)), err
	}
	plain := plan.SpecOf(m.pool())
	without, with := proto.CloneOf(plain), proto.CloneOf(plain)
	if e.put(with); e.bound || !m.accepts(with) {
		e.needsPlace = true
		e.place(without)
		if e.put(with); !m.accepts(with) {
			t.Logf("%s: %s stays out", m.backing, row.Path)
			return
		}
		defer func() { get(applied(plain)) }()
		if e.bound && !m.accepts(without) {
			without = plain // The rest of it needs the field in turn.
		}
	}
	before := get(applied(without))
	after, err := applied(with)
	if err != nil {
		t.Logf("%s: %s stays out: %v", m.backing, row.Path, err)
		get(applied(without))
		return
	}
	for _, key := range differing(before, after) {
		e.gives[key] = after[key]
		if script, isScript := scriptIn(key, after); isScript {
			was, _ := scriptIn(key, before)
			e.words = append(e.words, slices.DeleteFunc(word.FindAllString(row.Example, -1), func(w string) bool { return !strings.Contains(script, w) || strings.Contains(was, w) })...)
		}
	}
	if now := get(applied(without)); !row.CloudDefault && len(e.gives) > 0 && len(e.lacking(now)) == 0 {
		t.Errorf("%s: with %s taken off, the pool still has %v", m.backing, row.Path, e.gives)
	}
	examples[m.backing] = append(examples[m.backing], e)
}

func (m *machine) accepts(spec *pb.NodePool) bool {
	spec = proto.CloneOf(spec)
	spec.Name = m.name
	_, err := m.PlanNodePool(m.ctx, &pb.PlanNodePoolRequest{NodePool: spec})
	return err == nil
}

var (
	// isScript matches the settings in which several fields share one text.
	isScript = regexp.MustCompile(`UserData$|UserScript$|user_data$|kubelet-extra-args$|ExtraArgs`)
	word     = regexp.MustCompile(`[\w.-]{4,}`)
)

func scriptIn(key string, settings map[string]string) (string, bool) {
	text := settings[key]
	if strings.HasSuffix(key, "user_data") { // It may be an archive of several.
		text = strings.Join(okeemu.Documents(text), "\n")
	} else if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
		text = string(decoded)
	}
	return text, isScript.MatchString(key)
}

// lacking returns those of the example's settings and words that a pool does not have.
func (e *example) lacking(settings map[string]string) []string {
	var scripts strings.Builder
	for key := range settings {
		if isScript.MatchString(key) {
			script, _ := scriptIn(key, settings)
			scripts.WriteString(script + "\n")
		}
	}
	return append(
		slices.DeleteFunc(slices.Sorted(maps.Keys(e.gives)), func(key string) bool { return settings[key] == e.gives[key] }),
		slices.DeleteFunc(slices.Clone(e.words), func(w string) bool { return strings.Contains(scripts.String(), w) })...)
}

// alone returns the part of an example that no other field writes.
func (e *example) alone(on backing) *example {
	own := &example{gives: maps.Clone(e.gives), words: slices.Clone(e.words)}
	for _, other := range examples[on] {
		if other != e {
			maps.DeleteFunc(own.gives, func(key, _ string) bool { _, gives := other.gives[key]; return gives })
			own.words = slices.DeleteFunc(own.words, func(w string) bool { return strings.Contains(other.Example, w) })
		}
	}
	for _, keys := range keysOf[on.provider] {
		maps.DeleteFunc(own.gives, func(key, _ string) bool { return keys.MatchString(key) || isScript.MatchString(key) })
	}
	return own
}

func (e *example) covers(t topic) bool {
	path, _, _ := strings.Cut(string(t), " ")
	return fields.Within(path, e.Path)
}

// own returns the topics of those values that lie within the example's field.
func (e *example) own(has values) []topic {
	var own []topic
	for t := range has {
		if e.covers(t) {
			own = append(own, t)
		}
	}
	slices.Sort(own)
	return own
}

// within reports whether a spec's values include all that the example sets.
func (e *example) within(has values) bool {
	return !slices.ContainsFunc(e.own(e.values), func(t topic) bool { return has[t] != e.values[t] })
}

// put gives a spec the example's values, beside the other entries of a map or of native.
func (e *example) put(spec *pb.NodePool) {
	for _, t := range e.own(e.values) {
		copyTopic(spec, proto.CloneOf(e.spec), t)
	}
	if e.needsPlace {
		e.place(spec)
	}
}

func (e *example) takeOff(spec *pb.NodePool) {
	get(fields.Parse(spec.ProtoReflect().Descriptor(), e.Path)).Copy(spec, &pb.NodePool{})
}

func (e *example) place(spec *pb.NodePool) {
	if e.bound {
		if e.spec.GetAllocation() != nil {
			spec.Allocation = nil
		}
		for _, path := range fields.Leaves(spec.ProtoReflect().Descriptor(), func(protoreflect.MessageDescriptor) bool { return false }) {
			if _, set := path.Get(e.spec); set && !fields.Within(path.String(), e.Path) && !fields.Within(path.String(), "shape") {
				path.Copy(spec, proto.CloneOf(e.spec))
			}
		}
	}
	if shape := proto.CloneOf(e.spec.GetShape()); shape != nil {
		if !e.bound {
			shape.CpuBaseline = spec.GetShape().GetCpuBaseline()
		}
		spec.Shape = shape
	}
	if zones := e.spec.GetAllocation().GetZones(); len(zones) > 0 {
		spec.Allocation = cmp.Or(spec.GetAllocation(), &pb.Allocation{})
		spec.Allocation.Zones = slices.Clone(zones)
	}
}

// editExample puts an example on a spec, or takes its field or one part of it off.
func (m *machine) editExample(spec *pb.NodePool) (path string) {
	all, has := examples[m.backing], valuesOf(spec)
	// Half of the edits are of a field that the spec has.
	if set := slices.DeleteFunc(slices.Clone(all), func(e *example) bool { return len(e.own(has)) == 0 }); m.chance(50) && len(set) > 0 {
		all = set
	}
	e := oneOf(m, all...)
	parts := e.own(has)
	m.choose(
		choice{when(!e.within(has), 4), func() { e.put(spec) }},
		choice{when(len(parts) > 0, 2), func() { e.takeOff(spec) }},
		choice{when(len(parts) > 1, 2), func() { copyTopic(spec, &pb.NodePool{}, oneOf(m, parts...)) }},
	)
	if m.reached["edits of "+e.Path]++; e.needsPlace {
		return "*"
	}
	return e.Path
}

// values holds by topic, as text to compare, what a spec sets in the fields that have no
// edit of their own.
type values map[topic]string

func valuesOf(spec *pb.NodePool) values {
	found, spec := values{}, plan.SpecOf(spec)
	for _, path := range exampleLeaves {
		value, set := path.Get(spec)
		if !set {
			continue
		}
		switch native := nativeAt(spec, path); {
		case native != nil:
			for _, entry := range adapters.NativeEdits(nil, native) {
				found[topic(path.String()+" "+entry.GetKey())] = entry.GetNewValue()
			}
		case path.Last().IsMap():
			for key, entry := range value.Map().Range {
				found[topic(path.String()+" "+key.String())] = strconv.Quote(entry.String())
			}
		default:
			part := &pb.NodePool{}
			path.Copy(part, spec)
			found[topic(path.String())] = string(get(proto.MarshalOptions{Deterministic: true}.Marshal(part)))
		}
	}
	return found
}

func nativeAt(spec *pb.NodePool, path fields.Path) *structpb.Struct {
	if value, _ := path.Get(spec); path.Last().Name() == "native" {
		return value.Message().Interface().(*structpb.Struct)
	}
	return nil
}

// copyTopic makes one topic of valuesOf in dst what it is in src, set or not.
func copyTopic(dst, src *pb.NodePool, t topic) {
	text, key, isEntry := strings.Cut(string(t), " ")
	path := get(fields.Parse(dst.ProtoReflect().Descriptor(), text))
	from, _ := path.Get(src)
	switch mapKey := protoreflect.ValueOfString(key).MapKey(); {
	case !isEntry:
		path.Copy(dst, src)
	case !path.Last().IsMap():
		object := adapters.WithNativeEntry(nativeAt(dst, path), nativeAt(src, path), key)
		if path.Parent(dst).Clear(path.Last()); object != nil {
			path.Parent(dst).Set(path.Last(), protoreflect.ValueOfMessage(object.ProtoReflect()))
		}
	case from.Map().Has(mapKey):
		path.Parent(dst).Mutable(path.Last()).Map().Set(mapKey, from.Map().Get(mapKey))
	default:
		path.Parent(dst).Mutable(path.Last()).Map().Clear(mapKey)
	}
}

var (
	// listItem is where an emulator's key enters a list.
	listItem   = regexp.MustCompile(`(\[|\.\d+($|\.)).*`)
	plural     = regexp.MustCompile(`(ie)?s$`)
	notLetters = regexp.MustCompile(`[^a-z0-9]+`)
)

// standsFor reports whether a request about a topic may change one of the emulator's settings.
func (m *machine) standsFor(t topic, key string) bool {
	if keys := keysOf[m.provider][t]; keys != nil {
		return keys.MatchString(key)
	}
	// An entry that the example lacks, such as an adopted pool's, is known by its name.
	if t.names(key) {
		return true
	}
	// Both of OKE's backings count, since a pool can move between them.
	learned := false
	for on, all := range examples {
		for _, e := range all {
			if on.provider != m.provider || !e.covers(t) {
				continue
			}
			learned = true
			for given := range e.gives {
				if listItem.ReplaceAllString(given, "") == listItem.ReplaceAllString(key, "") {
					return true
				}
			}
		}
	}
	// So is a field whose example stays out.
	return !learned && strings.Contains(string(t), ".") && topic("field "+string(t)).names(key)
}

// names reports whether an entry of a map or of native is an emulator's setting, or lies
// in one that the emulator holds as JSON text.
func (t topic) names(key string) bool {
	_, entry, isEntry := strings.Cut(string(t), " ")
	plain := func(text string) string { return notLetters.ReplaceAllString(strings.ToLower(text), "") }
	path := strings.Split(entry, ".")
	key = strings.Replace(key, "metadata.ssh_authorized_keys", "sshPublicKey", 1) // on an instance pool
	return isEntry && (strings.Contains(plain(key), plural.ReplaceAllString(plain(path[len(path)-1]), "")) ||
		(len(path) > 2 && strings.HasSuffix(plain(key), plain(path[len(path)-2]))))
}

// rollsFor reports whether GKE recreates nodes for a change in a topic.
func rollsFor(t topic) bool {
	return slices.Contains(gkeRollsFor, t) || slices.ContainsFunc(slices.Concat(examples[backing{provider: "gke"}], examples[backing{provider: "gke", bound: true}]), func(e *example) bool {
		return e.covers(t) && e.Disruption == pb.Change_RECREATES_NODES
	})
}

// checkExamples holds a create or an update that succeeded to the examples that its spec
// has, and to those that it took off.
func (m *machine) checkExamples(op *operation, p *cloudPool, now map[string]string) {
	applies := op.verb == pb.OperationMetadata_CREATE || (op.verb == pb.OperationMetadata_UPDATE && (len(op.asked) != 1 || !op.asked[ofProtection]))
	// What a restore has forgotten is drift. So is what a stray copy lacks that has taken over.
	strayed := m.reached["stray creates"] > 0 && len(m.pool().GetStatus().GetDrift()) > 0
	if !applies || m.learning || op.revived || ((m.unfinished.restored || strayed) && !op.repairs()) {
		return
	}
	has := valuesOf(op.spec)
	for _, e := range examples[backing{m.provider, m.provider == "oke" && !isNodePool(now), m.bound}] {
		switch lacking := e.proof.lacking(now); {
		case len(e.proof.gives)+len(e.proof.words) == 0:
		// A successor gets that name once the old pool is deleted, which a restore may have forgotten.
		case e.Path == "tke.scalingGroupName" && m.unfinished.restored && slices.ContainsFunc(m.livePools(), func(old *cloudPool) bool {
			return old != p && len(e.proof.lacking(old.known)) == 0
		}):
		case e.within(has):
			// Native may refine what a field implies, such as a public address's bandwidth.
			lacking = slices.DeleteFunc(lacking, func(key string) bool {
				return now[key] != "" && slices.ContainsFunc(slices.Collect(maps.Keys(has)), func(t topic) bool { return !e.covers(t) && t.names(key) })
			})
			if m.reached["examples found on a pool"]++; len(lacking) > 0 {
				m.breaks(keepsSettings, "%s succeeded, and %s lacks %s in %v", op, p, e.Path, lacking)
			}
		case slices.ContainsFunc(op.asked.list(), e.covers) && len(e.own(has)) == 0 && !e.CloudDefault:
			if m.reached["examples taken off"]++; len(lacking) == 0 {
				m.breaks(keepsSettings, "%s succeeded, and %s still has %s", op, p, e.Path)
			}
		}
	}
}
