#include "net/services/reflection.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <set>

#include "base/status.h"
#include "net/rpc/typed_call.h"
#include "rowfleet/standard/health.pb.h"
#include "rowfleet/standard/reflection.pb.h"

namespace rowfleet {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using google::protobuf::FileDescriptorProto;
using standard::ReflectionReply;
using standard::ReflectionRequest;

// Adds `file` to `files`, after the files that it imports.
void CollectFiles(const FileDescriptor* file, std::vector<const FileDescriptor*>& files) {
  if (std::ranges::count(files, file) > 0) return;
  for (int i = 0; i < file->dependency_count(); ++i) CollectFiles(file->dependency(i), files);
  files.push_back(file);
}

FileDescriptorProto ProtoOf(const FileDescriptor* file) {
  FileDescriptorProto proto;
  file->CopyTo(&proto);
  return proto;
}

// Our health.proto, moved to the package where callers look for it.
FileDescriptorProto StandardHealthFile() {
  FileDescriptorProto file = ProtoOf(standard::HealthCheckRequest::descriptor()->file());
  const size_t prefix = file.package().size() + 2;  // With a dot at each end.
  for (auto& message : *file.mutable_message_type()) {
    for (auto& field : *message.mutable_field()) {
      if (field.has_type_name()) field.mutable_type_name()->erase(0, prefix);
    }
  }
  for (auto& method : *file.mutable_service(0)->mutable_method()) {
    method.mutable_input_type()->erase(0, prefix);
    method.mutable_output_type()->erase(0, prefix);
  }
  file.set_name("grpc/health/v1/health.proto");
  file.set_package("grpc.health.v1");
  return file;
}

class Schema {
 public:
  explicit Schema(std::set<std::string> services) : services_(std::move(services)) {
    pool_.BuildFile(StandardHealthFile());
    std::vector<const FileDescriptor*> files;
    for (const std::string& name : services_) {
      const auto* service = DescriptorPool::generated_pool()->FindServiceByName(name);
      if (service != nullptr && pool_.FindServiceByName(name) == nullptr) {
        CollectFiles(service->file(), files);
      }
    }
    for (const FileDescriptor* file : files) pool_.BuildFile(ProtoOf(file));
  }

  ReflectionReply Answer(const ReflectionRequest& request) const {
    ReflectionReply reply;
    reply.set_host(request.host());
    *reply.mutable_request() = request;
    const FileDescriptor* const file = request.has_symbol()
                                           ? pool_.FindFileContainingSymbol(request.symbol())
                                           : pool_.FindFileByName(request.file_name());
    if (request.has_list_services()) {
      for (const std::string& name : services_) {
        reply.mutable_services()->add_services()->set_name(name);
      }
    } else if (pool_.FindMessageTypeByName(request.extensions_of()) != nullptr) {
      reply.mutable_extensions()->set_type(request.extensions_of());
    } else if (file != nullptr) {
      std::vector<const FileDescriptor*> files;
      CollectFiles(file, files);
      for (auto one = files.rbegin(); one != files.rend(); ++one) {
        reply.mutable_files()->add_descriptors(ProtoOf(*one).SerializeAsString());
      }
    } else {
      reply.mutable_error()->set_code(static_cast<int>(absl::StatusCode::kNotFound));
      reply.mutable_error()->set_message("this server has no such file or symbol");
    }
    return reply;
  }

 private:
  const std::set<std::string> services_;
  DescriptorPool pool_;
};

}  // namespace

void AddReflectionRoutes(Routes& routes) {
  std::set<std::string> services;
  for (const auto& [path, handler] : routes) services.insert(path.substr(1, path.rfind('/') - 1));
  const auto serve = [services](ServerStream& stream) {
    const Schema schema(services);
    while (const std::optional<InFrame> frame = stream.Read()) {
      ReflectionRequest request;
      RF_RETURN_IF_ERROR(MergePieces(frame->pieces, request));
      WriteParts(stream, schema.Answer(request));
    }
    return absl::OkStatus();
  };
  for (const char* version : {"v1", "v1alpha"}) {
    routes[Cat("/grpc.reflection.", version, ".ServerReflection/ServerReflectionInfo")] =
        Route::Blocking(serve);
  }
}

}  // namespace rowfleet
