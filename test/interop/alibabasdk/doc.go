// Package alibabasdk checks the ESS emulator and the service against Alibaba's
// older typed SDK, which signs and encodes requests differently from the client
// that the service uses. It is a module of its own, to keep that SDK out of the
// service's dependencies.
//
// The tests run `nodepoold demo` in a network namespace that has only loopback.
// They build the program, unless NODEPOOLD_BINARY names it.
package alibabasdk
