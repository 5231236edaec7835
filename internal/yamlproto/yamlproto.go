// Package yamlproto reads YAML or JSON files into protobuf messages, with errors
// that give the line and the key.
package yamlproto

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"buf.build/go/protoyaml"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
)

// Documents returns a file's documents, without the empty ones.
func Documents(data []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		document := &yaml.Node{}
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		// Decoding to plain values is what reports a repeated key.
		var plain any
		if err := document.Decode(&plain); err != nil {
			return nil, err
		}
		if plain != nil {
			documents = append(documents, document.Content[0])
		}
	}
}

var located = regexp.MustCompile(`(?m)^:(\d+):(\d+) (.*)$`)

// Unmarshal reads one document. Field names may have either spelling, and an
// unquoted 1.30 stays 1.30 in a text field. Errors leave out protoyaml's excerpt
// of the file, where someone may have pasted a secret.
func Unmarshal(document *yaml.Node, m proto.Message) error {
	// protoyaml takes only text, so its positions are those of a copy.
	data, err := yaml.Marshal(document)
	if err != nil {
		return err
	}
	if err = protoyaml.Unmarshal(data, m); err == nil {
		return nil
	}
	var copied yaml.Node
	matches := located.FindAllStringSubmatch(err.Error(), -1)
	if yaml.Unmarshal(data, &copied) != nil || len(matches) == 0 {
		return err
	}
	var errs []error
	for _, match := range matches {
		line, _ := strconv.Atoi(match[1]) // the pattern lets only digits through
		column, _ := strconv.Atoi(match[2])
		node, path := find(copied.Content[0], document, "", line, column)
		errs = append(errs, fmt.Errorf("line %d: %s: %s", cmp.Or(node, document).Line, cmp.Or(strings.TrimPrefix(path, "."), "the document"), match[3]))
	}
	return errors.Join(errs...)
}

// find returns the original and the path of the innermost node that starts at a
// position in the copy.
func find(copied, original *yaml.Node, path string, line, column int) (*yaml.Node, string) {
	for i, child := range copied.Content {
		inner := fmt.Sprintf("%s[%d]", path, i)
		if copied.Kind == yaml.MappingNode {
			inner = path + "." + copied.Content[i-i%2].Value
		}
		if node, found := find(child, original.Content[i], inner, line, column); node != nil {
			return node, found
		}
	}
	if copied.Line == line && copied.Column == column {
		return original, path
	}
	return nil, ""
}
