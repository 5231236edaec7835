// Package proof tests nodepoold's promises under crashes, faults and replicas.
// `go test` runs a sample; `make proof` runs everything and logs the figures of
// docs/reliability.md.
package proof
