// Package bench measures the real binary against the emulators, each baseline in
// the same run. `make bench` runs it, and docs/performance.md has the figures.
//
// A benchmark fails on a wrong answer, never on a slow one.
package bench
