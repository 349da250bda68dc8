package resilgrpc

import (
	"context"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/resiltop/resiltop/resil"
)

// With gives an RPC call options, such as [resil.Idempotent] or [resil.Partition].
func With(options ...resil.CallOption) grpc.CallOption { return callOptions{options: options} }

type callOptions struct {
	grpc.EmptyCallOption
	options []resil.CallOption
}

// optionsOf adds to options what the method, the metadata and the caller declare.
func optionsOf(ctx context.Context, method string, opts []grpc.CallOption, options []resil.CallOption) []resil.CallOption {
	options = append(options, declaredInProto(method))
	if md, _ := metadata.FromOutgoingContext(ctx); len(md[idempotencyKey]) > 0 && md[idempotencyKey][0] != "" {
		options = append(options, resil.Keyed())
	}
	for _, opt := range opts {
		if ours, ok := opt.(callOptions); ok {
			options = append(options, ours.options...)
		}
	}
	return options
}

// declared remembers the option of each method that this program was compiled with.
var declared sync.Map

// declaredInProto reads the idempotency_level of a method named "/package.Service/Method".
func declaredInProto(method string) (option resil.CallOption) {
	if known, ok := declared.Load(method); ok {
		return known.(resil.CallOption)
	}
	name := strings.ReplaceAll(strings.TrimPrefix(method, "/"), "/", ".")
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
	if found == nil {
		return option
	}
	options, _ := found.Options().(*descriptorpb.MethodOptions)
	switch options.GetIdempotencyLevel() {
	case descriptorpb.MethodOptions_NO_SIDE_EFFECTS:
		option = resil.Idempotent()
	case descriptorpb.MethodOptions_IDEMPOTENT:
		option = resil.Keyed()
	}
	declared.Store(method, option)
	return option
}

// withPriority adds what gRPC does not carry by itself. The last value counts,
// so the context's priority beats one in forwarded metadata.
func withPriority(ctx context.Context) context.Context {
	priority := resil.PriorityOf(ctx)
	if priority == resil.PriorityNormal {
		if md, _ := metadata.FromOutgoingContext(ctx); len(md[priorityKey]) == 0 {
			return ctx
		}
	}
	return metadata.AppendToOutgoingContext(ctx, priorityKey, priority.String())
}
