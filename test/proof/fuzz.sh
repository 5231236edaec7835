#!/usr/bin/env bash
# Runs every fuzz test in the module for a while each: 15s, or the first argument.
set -euo pipefail
cd "$(dirname "$0")/../.."

grep -rHo --include='*_test.go' '^func Fuzz\w*' cmd internal | while IFS=': ' read -r file _ name; do
  echo "$name in $(dirname "$file")"
  go test "./$(dirname "$file")" -run '^$' -fuzz "^$name\$" -fuzztime "${1:-15s}"
done
