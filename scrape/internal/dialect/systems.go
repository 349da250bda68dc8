package dialect

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

const (
	httpProtocol = "http"
	rpcProtocol  = "rpc"

	istio        = "Istio"
	serviceGraph = "service graph"

	// probes are the paths of health checks and of metrics pages. A health check
	// fails by design, and our own reads are no traffic.
	probes = `/actuator(/.*)?|/metrics|/stats/prometheus|/(health|live|ready)z?(/.*)?`
	// grpcProbes are the services that every gRPC server has.
	grpcProbes = `/?grpc\.(health|reflection)\..*`
)

var (
	otelHosts   = []string{"peer_service", "server_address", "net_peer_name", "server_port", "net_peer_port"}
	otelProbes  = []matcher{match("http_route", "([A-Z]+ )?("+probes+")"), match("http_target", probes)}
	otelRPC     = slices.Concat(otelHosts, []string{"rpc_service", "rpc_method"})
	rpcProbes   = []matcher{match("rpc_service", grpcProbes), match("rpc_method", grpcProbes)}
	grpcIgnored = []matcher{match("grpc_service", grpcProbes)}
	grpcStreams = []matcher{match("grpc_type", ".*_stream")}
)

// systems are in the order in which they are preferred, where one process has several.
var systems = []system{
	{name: "OpenTelemetry HTTP", protocol: httpProtocol, timer: "http_client_request_duration", unit: seconds, inFlight: "http_client_active_requests",
		callee: otelHosts, results: httpResults, outcome: httpOutcome},
	{name: "OpenTelemetry HTTP", protocol: httpProtocol, timer: "http_server_request_duration", unit: seconds, inFlight: "http_server_active_requests",
		side: atCallee, results: httpResults, outcome: httpOutcome, ignore: otelProbes},
	{name: "OpenTelemetry HTTP", protocol: httpProtocol, timer: "http_client_duration", unit: milliseconds,
		callee: otelHosts, results: httpResults, outcome: olderClientOutcome},
	{name: "OpenTelemetry HTTP", protocol: httpProtocol, timer: "http_server_duration", unit: milliseconds,
		side: atCallee, results: httpResults, outcome: httpOutcome, ignore: otelProbes},

	{name: "OpenTelemetry RPC", protocol: rpcProtocol, timer: "rpc_client_call_duration", unit: seconds,
		callee: otelRPC, results: rpcResults, outcome: rpcOutcome, ignore: rpcProbes},
	{name: "OpenTelemetry RPC", protocol: rpcProtocol, timer: "rpc_server_call_duration", unit: seconds,
		side: atCallee, callee: []string{"rpc_service", "rpc_method"}, results: rpcResults, outcome: rpcOutcome, ignore: rpcProbes},
	{name: "OpenTelemetry RPC", protocol: rpcProtocol, timer: "rpc_client_duration", unit: milliseconds,
		callee: otelRPC, results: rpcResults, outcome: rpcOutcome, ignore: rpcProbes},
	{name: "OpenTelemetry RPC", protocol: rpcProtocol, timer: "rpc_server_duration", unit: milliseconds,
		side: atCallee, callee: []string{"rpc_service"}, results: rpcResults, outcome: rpcOutcome, ignore: rpcProbes},

	{name: "OpenTelemetry database", protocol: "database", timer: "db_client_operation_duration", unit: seconds,
		callee:  slices.Concat(otelHosts, []string{"db_namespace", "db_name", "db_system_name", "db_system"}),
		results: []string{"error_type"}, outcome: databaseOutcome,
		ignore: []matcher{match("pgx_operation_type", "acquire|connect|prepare")}},

	{name: "Micrometer", protocol: httpProtocol, timer: "http_client_requests", unit: seconds,
		callee: []string{"client_name", "clientName"}, results: micrometerResults, outcome: micrometerOutcome},
	{name: "Micrometer", protocol: httpProtocol, timer: "http_server_requests", unit: seconds,
		side: atCallee, results: micrometerResults, outcome: micrometerOutcome, ignore: []matcher{match("uri", probes)}},

	{name: "go-grpc-middleware", protocol: rpcProtocol, timer: "grpc_client_handling", unit: seconds,
		counter: "grpc_client_handled_total", started: "grpc_client_started_total",
		callee: []string{"grpc_service"}, results: rpcResults, outcome: rpcOutcome, ignore: grpcIgnored, untimed: grpcStreams},
	{name: "go-grpc-middleware", protocol: rpcProtocol, timer: "grpc_server_handling", unit: seconds,
		counter: "grpc_server_handled_total", started: "grpc_server_started_total",
		side: atCallee, callee: []string{"grpc_service"}, results: rpcResults, outcome: rpcOutcome, ignore: grpcIgnored, untimed: grpcStreams},

	{name: "ingress-nginx", timer: "nginx_ingress_controller_request_duration", unit: seconds, counter: "nginx_ingress_controller_requests",
		callee: []string{"service", "namespace", "ingress", "controller_class"}, ends: nginxEnds, results: httpResults, outcome: httpOutcome},

	{name: "Traefik", timer: "traefik_service_request_duration", unit: seconds, counter: "traefik_service_requests_total",
		memberUp: "traefik_service_server_up", member: "url", callee: []string{"service"}, ends: traefikEnds,
		results: []string{"code", "protocol"}, outcome: traefikOutcome, ignore: []matcher{match("service", ".*@internal")}, untimed: traefikStreams},
	{name: "Traefik", timer: "traefik_entrypoint_request_duration", unit: seconds, counter: "traefik_entrypoint_requests_total", side: atCallee,
		results: []string{"code", "protocol"}, outcome: traefikOutcome, ignore: []matcher{match("entrypoint", "traefik|metrics")}, untimed: traefikStreams},

	{name: istio, vantage: measure.InSidecar, timer: "istio_request_duration", unit: milliseconds, counter: "istio_requests_total",
		calleeWhen: match("reporter", "destination|waypoint"), ends: istioEnds, canonical: istioCallee,
		caller: []string{"source_canonical_service", "source_app", "source_workload", "source_workload_namespace"},
		callee: []string{"reporter", "destination_canonical_service", "destination_app", "destination_workload", "destination_workload_namespace",
			"destination_service", "destination_service_name", "destination_service_namespace"},
		results: []string{"response_code", "grpc_response_status", "response_flags"}, outcome: istioOutcome,
		// What the sidecar answers itself takes no time, and would make an outage look quick.
		untimed: []matcher{match("response_flags", "(.*,)?(UO|UH|NR|NC|RL)(,.*)?")}},

	{name: "Linkerd", vantage: measure.InSidecar, timer: "response_latency_ms", unit: milliseconds, counter: "response_total",
		calleeWhen: match("direction", "inbound"), ends: linkerdEnds, workload: linkerdCallee, member: "dst_pod",
		callee:  []string{"direction", "dst_service", "dst_namespace", "dst_deployment", "dst_statefulset", "authority"},
		results: []string{"classification", "status_code", "grpc_status"}, outcome: linkerdOutcome,
		ignore: []matcher{match("target_port", "4191"), match("route_name", "probe")}},

	{name: serviceGraph, timer: "traces_service_graph_request_client", calleeTimer: "traces_service_graph_request_server", unit: seconds,
		counter: "traces_service_graph_request_total", failed: "traces_service_graph_request_failed_total", ends: serviceGraphEnds},
}

func nginxEnds(l text.Labels) (subject, bool) {
	callee := measure.Name{Service: l.Get("service"), Namespace: l.Get("namespace")}
	// Where no rule matched, a service label can only be the controller's own.
	if callee.Service == "" || callee.Service == "-" || l.Get("ingress") == "" && l.Get("controller_class") != "" {
		callee = measure.Name{Service: "default backend"}
	}
	return subject{callee: callee}, true
}

var (
	traefikStreams = []matcher{match("protocol", "websocket|sse")}
	// In Kubernetes, Traefik calls a service NAMESPACE-NAME-PORT.
	traefikPort = regexp.MustCompile(`-(\d+|https?|web|grpc)$`)
)

func traefikEnds(l text.Labels) (subject, bool) {
	name, provider, _ := strings.Cut(l.Get("service"), "@")
	if strings.HasPrefix(provider, "kubernetes") {
		name = traefikPort.ReplaceAllString(name, "")
	}
	if provider == "internal" {
		name += "@internal"
	}
	return between("", cmp.Or(name, unknown)), true
}

// istioName takes the first label that is not "unknown".
func istioName(l text.Labels, labels ...string) string {
	for _, label := range labels {
		if value := l.Get(label); value != "" && value != unknown {
			return value
		}
	}
	return ""
}

// istioEnds names a caller's callee by its host. A request that reached no pod, as in an
// outage, has no other name for it.
func istioEnds(l text.Labels) (subject, bool) {
	s := subject{caller: measure.Name{
		Service:   istioName(l, "source_canonical_service", "source_app", "source_workload"),
		Namespace: istioName(l, "source_workload_namespace"),
	}}
	host := measure.Host(istioName(l, "destination_service", "destination_service_name"))
	host.Namespace = cmp.Or(host.Namespace, istioName(l, "destination_service_namespace"))
	switch reporter := l.Get("reporter"); reporter {
	case "destination", "waypoint":
		s.side, s.thirdParty = atCallee, reporter == "waypoint"
		s.caller.Service, s.callee = cmp.Or(s.caller.Service, unknown), cmp.Or(istioCallee(l), host)
	default:
		if host.Service == "" {
			host = istioCallee(l)
		}
		s.callee = host
		s.callee.Service = cmp.Or(host.Service, unknown)
	}
	return s, true
}

func istioCallee(l text.Labels) measure.Name {
	name := istioName(l, "destination_canonical_service", "destination_app", "destination_workload")
	if name == "" {
		return measure.Name{}
	}
	return measure.Name{Service: name, Namespace: istioName(l, "destination_workload_namespace", "destination_service_namespace")}
}

// linkerdEnds leaves alone other programs' metrics of the same plain names.
func linkerdEnds(l text.Labels) (subject, bool) {
	switch l.Get("direction") {
	case "inbound":
		return subject{side: atCallee}, true
	case "outbound":
		callee := measure.Name{Service: l.Get("dst_service"), Namespace: l.Get("dst_namespace")}
		if callee.Service == "" {
			callee = cmp.Or(linkerdCallee(l), calledHost(l, []string{"authority"}))
		}
		return subject{callee: callee}, true
	}
	return subject{}, false
}

func linkerdCallee(l text.Labels) measure.Name {
	if name := l.Get("dst_deployment", "dst_statefulset"); name != "" {
		return measure.Name{Service: name, Namespace: l.Get("dst_namespace")}
	}
	return measure.Name{}
}

// serviceGraphEnds knows that a virtual node has no span, and so no view of its own.
func serviceGraphEnds(l text.Labels) (subject, bool) {
	s := subject{
		caller: measure.Name{Service: cmp.Or(l.Get("client"), unknown), Namespace: l.Get("client_k8s_namespace_name", "client_service_namespace")},
		callee: measure.Name{Service: cmp.Or(l.Get("server"), unknown), Namespace: l.Get("server_k8s_namespace_name", "server_service_namespace")},
		side:   atBoth, thirdParty: true,
	}
	switch kind, virtual := l.Get("connection_type"), l.Get("virtual_node"); {
	case virtual == "client", kind == "virtual_node" && s.caller.Service == "user":
		s.side = atCallee
	case virtual == "server", kind == "virtual_node":
		s.side = atCaller
	case kind == "database":
		if s.side = atCaller; s.callee.Service == s.caller.Service {
			s.callee.Service += " database"
		}
	}
	return s, true
}
