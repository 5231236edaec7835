// Command protodeps prints the third-party .proto files that the API imports
// into the folder it is given. They come from the descriptors in pinned Go
// modules, so generating code needs no schema registry and no copied sources.
package main

import (
	"log"
	"os"
	"strings"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/grpc-ecosystem/grpc-gateway/v2/protoc-gen-openapiv2/options"
	"github.com/jhump/protoreflect/v2/protoprint"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: protodeps FOLDER")
	}
	operations, err := withoutRoutes(longrunningpb.File_google_longrunning_operations_proto)
	if err != nil {
		log.Fatal(err)
	}
	files := withImports(
		validate.File_buf_validate_validate_proto,
		operations,
		annotations.File_google_api_field_behavior_proto,
		annotations.File_google_api_resource_proto,
		options.File_protoc_gen_openapiv2_options_annotations_proto,
	)
	if err := new(protoprint.Printer).PrintProtosToFileSystem(files, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

// withoutRoutes drops a file's REST routes. Google's for Operations lack Wait,
// and their wildcard swallows the list; proto/operations_http.yaml has ours.
func withoutRoutes(file protoreflect.FileDescriptor) (protoreflect.FileDescriptor, error) {
	desc := protodesc.ToFileDescriptorProto(file)
	for _, service := range desc.GetService() {
		for _, method := range service.GetMethod() {
			method.Options = nil
		}
	}
	return protodesc.NewFile(desc, protoregistry.GlobalFiles)
}

// withImports returns the files and all that they import, except the
// well-known types, which buf has built in.
func withImports(queue ...protoreflect.FileDescriptor) []protoreflect.FileDescriptor {
	var files []protoreflect.FileDescriptor
	seen := map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		file := queue[0]
		if seen[file.Path()] || strings.HasPrefix(file.Path(), "google/protobuf/") {
			continue
		}
		seen[file.Path()] = true
		files = append(files, file)
		for i := range file.Imports().Len() {
			queue = append(queue, file.Imports().Get(i).FileDescriptor)
		}
	}
	return files
}
