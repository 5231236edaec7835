// Package bench measures the real binary against the emulators, each baseline in
// the same run. `make bench` runs it, and docs/performance.md has the figures.
//
// A benchmark fails on a wrong answer or a missed target. The tests check the
// method, and time nothing.
package bench
