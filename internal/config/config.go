// Package config reads the operator's config file.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"buf.build/go/protoyaml"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/plan"
)

const (
	// defaultPollInterval stays under 5 s, above which River leaves a snoozed
	// job to its leader's scheduler.
	defaultPollInterval = 4 * time.Second
	defaultSyncInterval = 30 * time.Second
	defaultCatalogTTL   = 10 * time.Minute
	defaultDrainTimeout = 15 * time.Minute
)

// Load reads and checks a config file, and fills in its defaults.
func Load(path string) (*configpb.Config, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	config := &configpb.Config{}
	if err := protoyaml.Unmarshal(data, config); err != nil {
		return nil, fmt.Errorf("%s: %w", path, explain(data, err))
	}
	if err := Complete(config, filepath.Dir(path)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

// Complete checks a config and fills in its defaults. Secrets' relative paths
// start at dir.
func Complete(config *configpb.Config, dir string) error {
	if err := plan.CheckRules(config); err != nil {
		return err
	}
	names := map[string]bool{}
	for i, cluster := range config.GetClusters() {
		if names[cluster.GetName()] {
			return fmt.Errorf("clusters[%d].name: %s is there twice", i, cluster.GetName())
		}
		names[cluster.GetName()] = true
	}
	config.PollInterval = cmp.Or(config.GetPollInterval(), durationpb.New(defaultPollInterval))
	config.SyncInterval = cmp.Or(config.GetSyncInterval(), durationpb.New(defaultSyncInterval))
	config.CatalogTtl = cmp.Or(config.GetCatalogTtl(), durationpb.New(defaultCatalogTTL))
	config.DrainTimeout = cmp.Or(config.GetDrainTimeout(), durationpb.New(defaultDrainTimeout))
	return protorange.Range(config.ProtoReflect(), func(at protopath.Values) error {
		if m, ok := at.Index(-1).Value.Interface().(protoreflect.Message); ok {
			if secret, ok := m.Interface().(*configpb.Secret); ok && secret.GetFile() != "" && !filepath.IsAbs(secret.GetFile()) {
				secret.Source = &configpb.Secret_File{File: filepath.Join(dir, secret.GetFile())}
			}
		}
		return nil
	})
}

var located = regexp.MustCompile(`(?m)^:(\d+):(\d+) (.*)$`)

// explain rewords the decoder's errors to name the key. It drops their excerpts
// of the file, where someone may have pasted a secret.
func explain(data []byte, err error) error {
	var root yaml.Node
	matches := located.FindAllStringSubmatch(err.Error(), -1)
	if yaml.Unmarshal(data, &root) != nil || len(matches) == 0 {
		return err
	}
	var errs []error
	for _, m := range matches {
		line, _ := strconv.Atoi(m[1]) // the pattern lets only digits through
		column, _ := strconv.Atoi(m[2])
		errs = append(errs, fmt.Errorf("line %d: %s: %s", line, cmp.Or(strings.TrimPrefix(keyAt(&root, "", line, column), "."), "the file"), m[3]))
	}
	return errors.Join(errs...)
}

// keyAt returns the path of the innermost key or value that starts at a position.
func keyAt(node *yaml.Node, path string, line, column int) string {
	for i, child := range node.Content {
		inner := path
		switch node.Kind {
		case yaml.MappingNode:
			inner += "." + node.Content[i-i%2].Value
		case yaml.SequenceNode:
			inner += fmt.Sprintf("[%d]", i)
		default:
		}
		if found := keyAt(child, inner, line, column); found != "" {
			return found
		}
	}
	if node.Line == line && node.Column == column {
		return path
	}
	return ""
}
