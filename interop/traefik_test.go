package interop

import (
	"fmt"
	"testing"
	"time"

	"github.com/resiltop/resiltop/internal/testprog"
)

const traefikSettings = `
global: {checkNewVersion: false, sendAnonymousUsage: false}
entryPoints:
  web: {address: %q}
  metrics: {address: %q}
metrics:
  prometheus: {entryPoint: metrics}
providers:
  file: {filename: %q, watch: false}
`

const traefikRoutes = `
http:
  routers:
    catalog: {entryPoints: [web], rule: "Host(\"catalog\")", service: catalog}
    search: {entryPoints: [web], rule: "Host(\"search\")", service: search}
  services:
    catalog: {loadBalancer: {servers: [{url: "http://%s"}, {url: "http://%s"}]}}
    search: {loadBalancer: {servers: [{url: "h2c://%s"}]}}
`

// startTraefik puts Traefik before catalog, over HTTP, and search, over gRPC.
func startTraefik(t *testing.T) system {
	catalog := &backend{latency: 120 * time.Millisecond, failEvery: 4}
	search := &backend{latency: 90 * time.Millisecond, failEvery: 6}
	routes := writeFile(t, "routes.yml", fmt.Sprintf(traefikRoutes, serveHTTP(t, catalog), serveHTTP(t, catalog), serveGRPC(t, "shop.Search", search)))
	web, metrics := testprog.FreeAddress(t), testprog.FreeAddress(t)
	testprog.Serve(t, web, "traefik", "--configFile="+writeFile(t, "traefik.yml", fmt.Sprintf(traefikSettings, web, metrics, routes)))

	browse := httpCall(linkTo(0, web), "http://catalog/")
	await(t, "Traefik's routes", browse)
	browsed := drive(t, 18, browse)
	searched := drive(t, 25, grpcCall(t, "search", web, "shop.Search"))

	return system{
		name:  "traefik",
		pages: []page{{"traefik", metrics}},
		edges: []edge{
			{"traefik", "catalog", "", []*tally{browsed, &catalog.served}},
			{"traefik", "search", "", []*tally{searched, &search.served}},
		},
	}
}
