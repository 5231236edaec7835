package layout_test

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/fields"
)

// A field's path is a string, so the compiler cannot check it. A mistyped one would
// match no change, and the code that depends on it would silently never run.
func TestFieldPathsExist(t *testing.T) {
	checked := 0
	for _, folder := range []string{"internal/adapters", "internal/pools"} {
		err := filepath.WalkDir(filepath.Join(root, folder), func(dir string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() {
				return err
			}
			fset := token.NewFileSet()
			for pos, path := range fieldPathsIn(fset, parsePackage(t, fset, dir)) {
				if checked++; !isFieldPath(path) {
					t.Errorf("%s: a change can have no field %q", fset.Position(pos), path)
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if checked < 200 {
		t.Errorf("only %d paths were found", checked)
	}
}

func TestTheSearchFindsMistypedPaths(t *testing.T) {
	const source = `package p
		const section = "size"
		var list = []string{"a"}
		var rows = table{{Field: adapters.Field{Path: "b", Note: "not a path"}}}
		func touches(c *adapters.Change, paths ...string) bool { return len(c.Changed(paths...)) > 0 }
		func more() []string { return append(list, "c") }
		func f(c *adapters.Change, one *pb.Change) {
			_ = touches(c, "labels", section+".d", "boot_disk", "image.id") || touches(c, more()...)
			_ = one.GetField() == "e" || fields.Within(one.GetField(), "f") || slices.Contains(c.Fields, "g")
			_ = []*pb.Step{{Action: "not a path", Fields: []string{"h"}}}
			traits.Field("i")
			switch one.GetField() { case "j": }
			changed := func(path string) bool { return touches(c, path) }
			changed("k")
			problem.Field(problem.ReplaceNotAllowed, "l", "not a path")
		}`
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, "p.go", source, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	var wrong []string
	for _, path := range fieldPathsIn(fset, []*ast.File{file}) {
		if !isFieldPath(path) {
			wrong = append(wrong, path)
		}
	}
	slices.Sort(wrong)
	if got, want := strings.Join(wrong, " "), "a b boot_disk c e f g h i image.id j k l size.d"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// isFieldPath reports whether a change to a pool, or to a cluster's add-ons, can have
// a field within the path. An image and a price change as a whole.
func isFieldPath(path string) bool {
	whole := func(m protoreflect.MessageDescriptor) bool { return m.Name() == "ImageSelector" || m.Name() == "Money" }
	addOns := slices.DeleteFunc(fields.Leaves(new(pb.Cluster).ProtoReflect().Descriptor(), whole), func(leaf fields.Path) bool {
		return !slices.Contains(configpb.ProviderNames(), leaf[0].JSONName())
	})
	settings := fields.Leaves(new(pb.NodePool).ProtoReflect().Descriptor(), whole)
	return slices.ContainsFunc(slices.Concat(settings, addOns), func(leaf fields.Path) bool { return fields.Within(leaf.String(), path) })
}

func parsePackage(t *testing.T, fset *token.FileSet, dir string) (files []*ast.File) {
	t.Helper()
	names, _ := filepath.Glob(filepath.Join(dir, "*.go")) // Only a malformed pattern fails.
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(fset, name, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	return files
}

// fieldPathsIn returns the constant strings that a package uses as field paths. It
// follows them through variables, lists, struct fields and the package's own functions.
func fieldPathsIn(fset *token.FileSet, files []*ast.File) map[token.Pos]string {
	// Imports are not loaded, which would take long. Names within the package still resolve.
	s := pathSearch{
		info:    &types.Info{Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{}},
		sources: map[types.Object][]ast.Expr{}, found: map[token.Pos]string{},
	}
	_, _ = (&types.Config{Error: func(error) {}}).Check("p", fset, files, s.info)
	var uses []ast.Expr
	for _, file := range files {
		for node := range ast.Preorder(file) {
			s.noteSources(node)
			uses = append(uses, usedAsPaths(node)...)
		}
	}
	s.follow(uses...)
	return s.found
}

// usedAsPaths returns the expressions that a node takes to be paths, or lists of them.
func usedAsPaths(node ast.Node) (paths []ast.Expr) {
	switch node := node.(type) {
	case *ast.CallExpr:
		switch name, args := lastName(node.Fun), node.Args; {
		case name == "Changed", name == "Within", name == "StepOf", name == "About", name == "Field" && len(args) == 1:
			return args
		case len(args) > 1 && lastName(args[0]) == "ReplaceNotAllowed" && name == "Field":
			return args[1:2]
		case slices.Contains([]string{"Contains", "Index", "without"}, name) && slices.ContainsFunc(args, holdsPaths):
			return args
		}
	case *ast.CompositeLit:
		if node.Type == nil || slices.Contains([]string{"field", "step", "change"}, strings.ToLower(lastName(node.Type))) {
			for _, element := range node.Elts {
				if pair, ok := element.(*ast.KeyValueExpr); ok && slices.Contains([]string{"Path", "Field", "Fields"}, lastName(pair.Key)) {
					paths = append(paths, pair.Value)
				}
			}
		}
	case *ast.BinaryExpr:
		if (node.Op == token.EQL || node.Op == token.NEQ) && (holdsPaths(node.X) || holdsPaths(node.Y)) {
			return []ast.Expr{node.X, node.Y}
		}
	case *ast.SwitchStmt:
		if holdsPaths(node.Tag) {
			for _, clause := range node.Body.List {
				paths = append(paths, clause.(*ast.CaseClause).List...)
			}
		}
	}
	return paths
}

// holdsPaths reports whether an expression is the field or fields of a change or a step,
// or the path of one of the planner's leaves.
func holdsPaths(e ast.Expr) bool {
	if call, ok := e.(*ast.CallExpr); ok {
		return slices.Contains([]string{"GetField", "GetFields", "Changed"}, lastName(call.Fun))
	}
	_, selected := e.(*ast.SelectorExpr)
	return slices.Contains([]string{"Fields", "fields", "field"}, lastName(e)) || selected && lastName(e) == "path"
}

func lastName(e ast.Expr) string {
	if name := lastIdent(e); name != nil {
		return name.Name
	}
	return ""
}

// lastIdent returns b for both b and a.b, and otherwise nil.
func lastIdent(e ast.Expr) *ast.Ident {
	if selector, ok := e.(*ast.SelectorExpr); ok {
		return selector.Sel
	}
	name, _ := e.(*ast.Ident)
	return name
}

type pathSearch struct {
	info *types.Info
	// sources holds what is assigned to each variable, passed for each parameter, and
	// returned by each function.
	sources map[types.Object][]ast.Expr
	found   map[token.Pos]string
}

func (s pathSearch) object(e ast.Expr) types.Object { return s.info.ObjectOf(lastIdent(e)) }

func (s pathSearch) note(to types.Object, from ast.Expr) {
	if to != nil {
		s.sources[to] = append(s.sources[to], from)
	}
}

func (s pathSearch) noteSources(node ast.Node) {
	switch node := node.(type) {
	case *ast.AssignStmt:
		for i, value := range node.Rhs {
			s.note(s.object(node.Lhs[i]), value)
		}
	case *ast.ValueSpec:
		for i, value := range node.Values {
			s.note(s.object(node.Names[i]), value)
		}
	case *ast.KeyValueExpr:
		s.note(s.object(node.Key), node.Value)
	case *ast.RangeStmt:
		s.note(s.object(node.Value), node.X)
	case *ast.FuncDecl:
		for inner := range ast.Preorder(node) {
			if ret, ok := inner.(*ast.ReturnStmt); ok && len(ret.Results) > 0 {
				s.note(s.object(node.Name), ret.Results[0])
			}
		}
	case *ast.CallExpr:
		if callee := s.object(node.Fun); callee != nil {
			if signature, ok := callee.Type().(*types.Signature); ok && signature.Params().Len() > 0 {
				for i, arg := range node.Args {
					s.note(signature.Params().At(min(i, signature.Params().Len()-1)), arg)
				}
			}
		}
	}
}

// follow finds the constant strings that can reach the expressions.
func (s pathSearch) follow(all ...ast.Expr) {
	for _, e := range all {
		if text, ok := s.text(e); ok {
			if text != "" {
				s.found[e.Pos()] = text
			}
			continue
		}
		switch e := e.(type) {
		case *ast.CompositeLit:
			_, isMap := e.Type.(*ast.MapType)
			for _, element := range e.Elts {
				if pair, ok := element.(*ast.KeyValueExpr); ok && isMap {
					element = pair.Value
				}
				s.follow(element)
			}
		case *ast.IndexExpr:
			s.follow(e.X)
		case *ast.CallExpr:
			if slices.Contains([]string{"append", "Concat", "Clone", "Or"}, lastName(e.Fun)) {
				s.follow(e.Args...)
			}
			s.follow(e.Fun)
		default:
			sources := s.sources[s.object(e)]
			delete(s.sources, s.object(e))
			s.follow(sources...)
		}
	}
}

// text returns the value of a constant string.
func (s pathSearch) text(e ast.Expr) (string, bool) {
	value := constant.MakeUnknown()
	switch e := e.(type) {
	case *ast.BasicLit:
		value = constant.MakeFromLiteral(e.Value, e.Kind, 0)
	case *ast.BinaryExpr:
		x, xKnown := s.text(e.X)
		y, yKnown := s.text(e.Y)
		return x + y, xKnown && yKnown
	case *ast.Ident:
		if c, ok := s.object(e).(*types.Const); ok {
			value = c.Val()
		}
	}
	if value.Kind() != constant.String {
		return "", false
	}
	return constant.StringVal(value), true
}
