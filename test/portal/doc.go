// Package interop, in this folder, checks what a portal builds on: the OpenAPI
// document, a TypeScript client generated from it, gRPC reflection and the
// generated Go package. It has the name of its neighbour, whose file for network
// namespaces it links to.
//
//	. .ci/portal && go test ./test/portal
package interop
