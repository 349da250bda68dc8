package grpc

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/resiltop/resiltop/internal/show"

	// A descriptor set or a server may leave out the files of the well-known types.
	_ "google.golang.org/protobuf/types/known/anypb"
	_ "google.golang.org/protobuf/types/known/durationpb"
	_ "google.golang.org/protobuf/types/known/emptypb"
	_ "google.golang.org/protobuf/types/known/fieldmaskpb"
	_ "google.golang.org/protobuf/types/known/structpb"
	_ "google.golang.org/protobuf/types/known/timestamppb"
	_ "google.golang.org/protobuf/types/known/wrapperspb"
)

const howToMakeASet = "make one with protoc --include_imports --descriptor_set_out=FILE, or buf build -o FILE"

// Types are the services and messages of some .proto files.
type Types struct {
	files *protoregistry.Files
	// missing are imports that were not given. That matters only if a method needs
	// their types: many hold nothing but options.
	missing []string
}

// fileSet holds files by name.
type fileSet map[string]*descriptorpb.FileDescriptorProto

// ParseTypes reads a binary FileDescriptorSet.
func ParseTypes(set []byte) (*Types, error) {
	var parsed descriptorpb.FileDescriptorSet
	if proto.Unmarshal(set, &parsed) != nil || len(parsed.File) == 0 {
		return nil, errors.New("it is not a binary descriptor set; " + howToMakeASet)
	}
	files := fileSet{}
	for _, f := range parsed.File {
		files[f.GetName()] = f
	}
	return files.link()
}

func (files fileSet) missing() (names []string) {
	for _, f := range files {
		for _, name := range f.Dependency {
			if files[name] == nil {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (files fileSet) link() (*Types, error) {
	protoregistry.GlobalFiles.RangeFilesByPackage("google.protobuf", func(f protoreflect.FileDescriptor) bool {
		if slices.Contains(files.missing(), f.Path()) {
			files[f.Path()] = protodesc.ToFileDescriptorProto(f)
		}
		return true
	})
	linked, err := protodesc.FileOptions{AllowUnresolvable: true}.NewFiles(&descriptorpb.FileDescriptorSet{File: slices.Collect(maps.Values(files))})
	if err != nil {
		return nil, fmt.Errorf("its files do not fit together: %w", err)
	}
	return &Types{files: linked, missing: files.missing()}, nil
}

// Method finds a method, unary or server-streaming.
func (t *Types) Method(service, method string) (*Method, error) {
	found, _ := t.files.FindDescriptorByName(protoreflect.FullName(service))
	s, isService := found.(protoreflect.ServiceDescriptor)
	if !isService {
		return nil, noSuch("service", service, t.services())
	}
	m := s.Methods().ByName(protoreflect.Name(method))
	if m == nil {
		var names []string
		for i := range s.Methods().Len() {
			names = append(names, string(s.Methods().Get(i).Name()))
		}
		return nil, noSuch("method", method, names)
	}
	if m.IsStreamingClient() {
		return nil, fmt.Errorf("%s takes a stream of messages; only unary and server-streaming methods can be called", method)
	}
	seen := map[protoreflect.FullName]bool{}
	for _, message := range []protoreflect.MessageDescriptor{m.Input(), m.Output()} {
		if name := unresolved(message, seen); name != "" {
			return nil, fmt.Errorf("the type %s is missing, as are the files %.300q; a full descriptor set has them: %s", name, t.missing, howToMakeASet)
		}
	}
	return &Method{in: m.Input(), out: m.Output(), streams: m.IsStreamingServer(), types: dynamicpb.NewTypes(t.files)}, nil
}

// unresolved names a type that the message needs and no file has.
func unresolved(m protoreflect.MessageDescriptor, seen map[protoreflect.FullName]bool) protoreflect.FullName {
	if m.IsPlaceholder() {
		return m.FullName()
	}
	if seen[m.FullName()] {
		return ""
	}
	seen[m.FullName()] = true
	for i := range m.Fields().Len() {
		switch f := m.Fields().Get(i); {
		case f.Enum() != nil && f.Enum().IsPlaceholder():
			return f.Enum().FullName()
		case f.Message() != nil:
			if name := unresolved(f.Message(), seen); name != "" {
				return name
			}
		}
	}
	return ""
}

func (t *Types) services() (names []string) {
	t.files.RangeFiles(func(f protoreflect.FileDescriptor) bool {
		for i := range f.Services().Len() {
			names = append(names, string(f.Services().Get(i).FullName()))
		}
		return true
	})
	return names
}

func noSuch(kind, name string, known []string) error {
	if len(known) == 0 {
		return fmt.Errorf("there is no %s %s", kind, name)
	}
	slices.Sort(known)
	return fmt.Errorf("there is no %s %s; there are %.600s", kind, name, show.Text(strings.Join(known, ", ")))
}
