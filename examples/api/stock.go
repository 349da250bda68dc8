package main

import (
	"context"
	_ "embed"
	"maps"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

//go:generate protoc --include_imports --descriptor_set_out=stock.protoset stock.proto
//go:embed stock.protoset
var protoset []byte

var inStock = map[string]int64{"tea": 120, "coffee": 45, "cocoa": 0}

// stock serves stock.proto from its descriptors, without generated code.
type stock struct {
	types protoreflect.MessageDescriptors
}

func newStockServer() (*grpc.Server, error) {
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(protoset, &set); err != nil {
		return nil, err
	}
	files, err := protodesc.NewFiles(&set)
	if err != nil {
		return nil, err
	}
	file, err := files.FindFileByPath("stock.proto")
	if err != nil {
		return nil, err
	}
	s, server := stock{file.Messages()}, grpc.NewServer()
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "example.Stock",
		Methods:     []grpc.MethodDesc{{MethodName: "Get", Handler: s.get}},
		Streams:     []grpc.StreamDesc{{StreamName: "List", Handler: s.list, ServerStreams: true}},
	}, nil)
	grpc_reflection_v1.RegisterServerReflectionServer(server, reflection.NewServerV1(reflection.ServerOptions{Services: server, DescriptorResolver: files}))
	return server, nil
}

func (s stock) get(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	in := dynamicpb.NewMessage(s.types.ByName("GetRequest"))
	if err := decode(in); err != nil {
		return nil, err
	}
	sku := in.Get(in.Descriptor().Fields().ByName("sku")).String()
	if _, found := inStock[sku]; !found {
		return nil, status.Errorf(codes.NotFound, "we do not sell %s", sku)
	}
	return s.item(sku), nil
}

func (s stock) list(_ any, stream grpc.ServerStream) error {
	for _, sku := range slices.Sorted(maps.Keys(inStock)) {
		if err := stream.SendMsg(s.item(sku)); err != nil {
			return err
		}
	}
	return nil
}

func (s stock) item(sku string) proto.Message {
	item := dynamicpb.NewMessage(s.types.ByName("Item"))
	fields := item.Descriptor().Fields()
	item.Set(fields.ByName("sku"), protoreflect.ValueOfString(sku))
	item.Set(fields.ByName("in_stock"), protoreflect.ValueOfInt64(inStock[sku]))
	return item
}
