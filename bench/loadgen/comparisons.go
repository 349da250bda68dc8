package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// comparison is some generators on one load. The others are given as a ratio to the first.
type comparison struct {
	name       string
	server     counter
	generators []*generator
}

const (
	grpcMethod  = "grpc.testing.TestService/UnaryCall"
	grpcMessage = `{"response_size": 100, "fill_username": true, "response_status": {"message": "%s"}}`

	// The value that is checked is the last of the body.
	jsonScenario = "requests:\n  - url: %sorder\n"
	jsonCheck    = "    expect: {status: 200, json: {state: paid}}\n"
)

func comparisons(dir string, web *nginx, rpc *grpcServer) ([]comparison, error) {
	files := map[string]string{
		"targets":      "GET " + web.url + "\n",
		"plain.yaml":   fmt.Sprintf(jsonScenario, web.url),
		"checked.yaml": fmt.Sprintf(jsonScenario, web.url) + jsonCheck,
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	d, open := strconv.Itoa(int(duration.Seconds()))+"s", strconv.Itoa(*rate)
	// A generator's program is the first word of its name, and its flags hold no space.
	g := func(name, flags string, args ...string) *generator {
		program, _, _ := strings.Cut(name, " ")
		switch program {
		case "loadgen", "loadgen-portable":
			program, flags = filepath.Join(*tools, program), "run --json --quiet --duration "+d+" "+flags
		case "vegeta", "ghz":
			program = filepath.Join(*tools, program)
		}
		return &generator{name: name, command: append(append([]string{program}, strings.Fields(flags)...), args...)}
	}
	vegeta := func(flags string) *generator {
		// Without a cap on its workers, vegeta on one core never recovers from falling behind.
		return g("vegeta", "attack -max-workers 64 -duration "+d+" "+flags, "-output", os.DevNull, "-targets", filepath.Join(dir, "targets"))
	}
	http2 := func(name, url string, connections, streams int) comparison {
		return comparison{fmt.Sprintf("%s, %d x %d streams", name, connections, streams), web, []*generator{
			g("h2load", fmt.Sprintf("-t1 -D%s -c%d -m%d", d, connections, streams), url),
			g("loadgen", fmt.Sprintf("--http2 -k --rate max -c %d --streams %d", connections, streams), url),
		}}
	}
	grpc := func(name, theirs, ours string) comparison {
		return comparison{name, rpc, []*generator{
			g("ghz", "--insecure --connections 4 -c 64 -z "+d+" --call "+grpcMethod, "-d", fmt.Sprintf(grpcMessage, theirs), rpc.address),
			g("loadgen", "--rate max -c 4 --streams 16", "-d", fmt.Sprintf(grpcMessage, ours), "grpc://"+rpc.address+"/"+grpcMethod),
		}}
	}
	return []comparison{
		{"HTTP/1.1, 64 connections", web, []*generator{
			g("wrk", "-t1 -c64 -d"+d, web.url),
			g("loadgen", "--rate max -c 64", web.url),
			g("loadgen-portable", "--rate max -c 64", web.url),
			vegeta("-rate 0 -workers 64"),
		}},
		{"JSON of 1 kB, 64 connections", web, []*generator{
			g("loadgen without a check", "--rate max -c 64", filepath.Join(dir, "plain.yaml")),
			g("loadgen with a check", "--rate max -c 64", filepath.Join(dir, "checked.yaml")),
		}},
		http2("HTTP/2", web.http2URL, 64, 1),
		http2("HTTP/2", web.http2URL, 8, 8),
		http2("HTTP/2", web.http2URL, 1, 100),
		http2("HTTP/2 over TLS", web.secureURL, 8, 8),
		grpc("gRPC, 4 x 16 streams", "fixed", "fixed"),
		grpc("gRPC with a placeholder", "{{.RequestNumber}}", "{{seq}}"),
		{"Open loop, " + open + "/s", web, []*generator{
			vegeta("-rate " + open),
			g("loadgen", "--rate "+open, web.url),
			g("loadgen-portable", "--rate "+open, web.url),
			g("loadgen over HTTP/2", "--http2 --rate "+open, web.http2URL),
		}},
	}, nil
}
