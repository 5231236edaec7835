// Package yamlproto reads YAML or JSON files into protobuf messages, with errors
// that give the line and the key.
package yamlproto

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/proto"
)

// Mistake is something wrong at one place in a file.
type Mistake struct {
	Line int
	// Path is the field's JSON path; empty for the whole document.
	Path string
	Text string
}

// Mistakes is an error of one line for each mistake.
type Mistakes []Mistake

func (ms Mistakes) Error() string {
	lines := make([]string, len(ms))
	for i, m := range ms {
		lines[i] = fmt.Sprintf("line %d: %s", m.Line, m)
	}
	return strings.Join(lines, "\n")
}

func (m Mistake) String() string { return cmp.Or(m.Path, "the document") + ": " + m.Text }

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// requote rewrites a JSON string without the escapes that the YAML parser
// lacks: \/ and surrogate pairs.
func requote(quoted []byte) []byte {
	var text string
	if !utf8.Valid(quoted) || json.Unmarshal(quoted, &text) != nil {
		return quoted
	}
	return strconv.AppendQuote(nil, text)
}

// Documents returns a file's documents, without the empty ones.
func Documents(data []byte) ([]*yaml.Node, error) {
	if bare := bytes.TrimPrefix(data, []byte("\ufeff")); json.Valid(bare) {
		data = jsonString.ReplaceAllFunc(bare, requote)
	}
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		document := &yaml.Node{}
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, withSuspect(err, data)
		}
		// Decoding to plain values is what reports a repeated key, and aliases
		// that loop or multiply.
		var plain any
		if err := document.Decode(&plain); err != nil {
			return nil, err
		}
		if plain != nil {
			documents = append(documents, document.Content[0])
		}
	}
}

// suspects are what copying and pasting brings in, and the parser's errors do not name.
var suspects = []struct {
	pattern *regexp.Regexp
	text    string
}{
	{regexp.MustCompile("(?m)^```"), "a Markdown fence"},
	{regexp.MustCompile(`\x{a0}`), "a no-break space"},
	{regexp.MustCompile(`(?m)^\s*//`), "a // comment; use #"},
	{regexp.MustCompile(`(?m)^ *\t\s*[-\w]`), "a tab in its indent; use spaces"},
}

func withSuspect(err error, data []byte) error {
	for _, s := range suspects {
		if at := s.pattern.FindIndex(data); at != nil {
			return fmt.Errorf("%w (line %d has %s)", err, 1+bytes.Count(data[:at[1]], []byte("\n")), s.text)
		}
	}
	return err
}

// Unmarshal reads one of Documents. Field names may have either spelling, an
// unquoted 1.30 stays 1.30 in a text field, and null leaves a field unset. Its
// error is a Mistakes, which quotes no value: someone may have pasted a secret.
func Unmarshal(document *yaml.Node, m proto.Message) error {
	proto.Reset(m)
	if d := decode(document, m.ProtoReflect()); len(d.mistakes) > 0 {
		return d.mistakes
	}
	return nil
}

// Locate finds the lines of the violations of a message that was read from
// document. A field that is absent has the line of the nearest one around it.
func Locate(document *yaml.Node, m proto.Message, violations ...*errdetails.BadRequest_FieldViolation) Mistakes {
	lines := decode(document, m.ProtoReflect().New()).lines
	var mistakes Mistakes
	for _, v := range violations {
		path := v.GetField()
		for path != "" && lines[path] == 0 {
			path = path[:max(0, strings.LastIndexAny(path, ".["))]
		}
		mistakes = append(mistakes, Mistake{Line: lines[path], Path: v.GetField(), Text: v.GetDescription()})
	}
	return mistakes
}
