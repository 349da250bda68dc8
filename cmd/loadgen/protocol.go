package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/scenario"
)

type protocolFlags struct {
	http1, http2, priorKnowledge bool
	streams                      int
	protoset                     string
}

func (f *protocolFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.http1, "http1.1", false, "use HTTP/1.1, which is the default")
	flags.BoolVar(&f.http2, "http2", false, "use HTTP/2, and never fall back to HTTP/1.1")
	flags.BoolVar(&f.priorKnowledge, "http2-prior-knowledge", false, "the same: without TLS, both speak HTTP/2 from the first byte")
	flags.IntVar(&f.streams, "streams", 0,
		fmt.Sprintf("the most requests at once on an HTTP/2 or gRPC connection (default %d, or 1 with --rate max)", load.DefaultStreams))
	flags.StringVar(&f.protoset, "protoset", "", "take gRPC types from this descriptor set `FILE`, in place of the server's reflection")
}

func (f *protocolFlags) apply(cmd *cobra.Command, plan *load.Plan) error {
	switch http2 := f.http2 || f.priorKnowledge; {
	case http2 && f.http1:
		return errors.New("give either --http1.1 or --http2")
	case http2:
		plan.HTTP = load.HTTP2
	case f.http1:
		plan.HTTP = load.HTTP1
	}
	if cmd.Flags().Changed("streams") {
		if plan.Streams = f.streams; f.streams <= 0 {
			return fmt.Errorf("--streams is %d; use 1 or more", f.streams)
		}
	}
	if f.protoset == "" {
		return nil
	}
	set, err := scenario.ReadBody(f.protoset)
	if err != nil {
		return fmt.Errorf("--protoset: %w", err)
	}
	plan.Descriptors = []byte(set)
	return nil
}
