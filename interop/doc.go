// Package interop tests the resiltop command against other projects' real
// instrumentation, proxies and metric stores. It is a module of its own, so
// that their dependencies stay out of resiltop's.
//
//	go test -count=1 .
//
// A test skips when its program is missing: traefik, victoria-metrics,
// prometheus (version 2), or prometheus3. The script .ci/run installs them all.
package interop
