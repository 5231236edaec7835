package layout_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

var (
	// cloudWords are the providers' keys, their vendors, and what starts their provider IDs.
	cloudWords = append(configpb.ProviderNames(), "tencent", "tencentcloud", "qcloud", "alibaba", "alicloud", "aliyun", "oracle", "oci", "ocid", "gce", "gcp")
	// word splits names too: GetGke, gkeAddons and TKEClient each have two.
	word = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)
	// acronymEnd is where an acronym meets the next word.
	acronymEnd = regexp.MustCompile(`([A-Z]{2})([A-Z][a-z])`)
)

func cloudsNamed(text string) []string {
	words := word.FindAllString(acronymEnd.ReplaceAllString(text, "$1 $2"), -1)
	return slices.DeleteFunc(words, func(w string) bool { return !slices.Contains(cloudWords, strings.ToLower(w)) })
}

// codeOf returns a file's text, and of a Go file only its names and literals. A
// comment may say which cloud gave rise to a rule that holds for all.
func codeOf(path string) (string, error) {
	if filepath.Ext(path) != ".go" {
		text, err := os.ReadFile(path)
		return string(text), err
	}
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	var parts []string
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.Ident:
			parts = append(parts, node.Name)
		case *ast.BasicLit:
			parts = append(parts, node.Value)
		}
		return true
	})
	return strings.Join(parts, " "), err
}

func TestOnlyAdaptersAndEmulatorsNameACloud(t *testing.T) {
	if got := cloudsNamed(`c.GetGke() TKEClient [data-cloud="ess"] process token`); len(got) != 3 {
		t.Fatalf("the search found %v", got)
	}
	checked := map[string]bool{}
	for _, folder := range []string{"client", "cmd", "internal"} {
		err := filepath.WalkDir(filepath.Join(root, folder), func(path string, _ fs.DirEntry, err error) error {
			name := strings.TrimPrefix(filepath.ToSlash(path), root+"/")
			switch {
			case err != nil:
				return err
			case name == "internal/adapters" || name == "internal/emulator":
				return fs.SkipDir
			case !slices.Contains([]string{".go", ".js", ".css", ".html", ".sql"}, filepath.Ext(name)), strings.HasSuffix(name, "_test.go"), strings.HasSuffix(name, ".pb.go"):
				return nil
			}
			checked[filepath.Ext(name)] = true
			code, err := codeOf(path)
			if named := cloudsNamed(code); len(named) > 0 {
				t.Errorf("%s names %v; put what differs in the cloud's Descriptor or Traits", name, named)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if !checked[".go"] || !checked[".js"] || !checked[".css"] {
		t.Errorf("only these kinds of file were found: %v", checked)
	}
}
