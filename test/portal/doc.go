// Package portal checks what a portal builds on: the OpenAPI
// document, a TypeScript client generated from it, gRPC reflection and the
// generated Go package.
//
//	. .ci/portal && go test ./test/portal
package portal
