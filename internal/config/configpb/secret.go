// Package configpb is the config file's schema, generated from
// proto/nodepoold/config.
package configpb

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// Read returns the secret without surrounding white space or a byte order mark.
// An unset Secret reads as "". The error never holds the value.
func (s *Secret) Read() (string, error) {
	if s == nil {
		return "", nil
	}
	value := os.Getenv(s.GetEnv())
	if s.GetFile() != "" {
		data, err := os.ReadFile(s.GetFile())
		if err != nil {
			return "", fmt.Errorf("cannot read the file: %w", errors.Unwrap(err))
		}
		value = string(data)
	}
	if value = strings.TrimSpace(strings.TrimPrefix(value, "\ufeff")); value == "" {
		return "", errors.New("the file or environment variable that it names is empty or unset")
	}
	return value, nil
}

// Origin returns a key for the secret's source, so that secrets can be compared
// without reading them.
func (s *Secret) Origin() string { return s.GetFile() + "$" + s.GetEnv() }
