// Package interop checks the emulators and the service against clients that
// this project did not write. Here that is OpenTofu with the Google and OCI
// providers. Alibaba's older SDK is in alibabasdk, a module of its own.
//
// Each test runs itself again in a network namespace that has only loopback,
// so no client can reach a real cloud. That takes Linux, unshare and ip.
//
//	. .ci/tofu && go test ./test/interop
//	go -C test/interop/alibabasdk test .
package interop
