// gRPC's server reflection, which tells tools such as grpcurl what the services look like. The
// library's own has only v1alpha in gRPC 1.51, and takes a thread for each call.

#include <set>
#include <utility>

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include "grpc/reflection/v1/reflection.pb.h"
#include "grpc/reflection/v1alpha/reflection.pb.h"
#include "server/grpc/call.h"

namespace boxcar {
namespace {

namespace protobuf = google::protobuf;
// The two versions are the same on the wire, so these serve both.
using Question = grpc::reflection::v1::ServerReflectionRequest;
using Description = grpc::reflection::v1::ServerReflectionResponse;

// Reflection needs no key, and an answer repeats its question.
constexpr int kMostStreams = 256;
constexpr size_t kLongestQuestion = size_t{4} << 10U;

/// Adds the file, and then those that it imports.
void add_file(const protobuf::FileDescriptor& file,
              std::set<const protobuf::FileDescriptor*>& added, Description& answer) {
  if (!added.insert(&file).second) return;
  protobuf::FileDescriptorProto described;
  file.CopyTo(&described);
  answer.mutable_file_descriptor_response()->add_file_descriptor_proto(
      described.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) add_file(*file.dependency(i), added, answer);
}

template <class Descriptor>
const Descriptor& found(const Descriptor* descriptor, const char* kind, std::string_view name) {
  if (descriptor == nullptr) fail(Code::kNotFound, "there is no ", kind, ' ', quote(name));
  return *descriptor;
}

void describe(const Question& question, const std::vector<std::string>& services,
              Description& answer) {
  const protobuf::DescriptorPool& pool = *protobuf::DescriptorPool::generated_pool();
  std::set<const protobuf::FileDescriptor*> added;
  if (question.has_list_services()) {
    for (const std::string& name : services)
      answer.mutable_list_services_response()->add_service()->set_name(name);
  } else if (question.has_file_by_filename()) {
    const std::string& name = question.file_by_filename();
    add_file(found(pool.FindFileByName(name), "file", name), added, answer);
  } else if (question.has_file_containing_symbol()) {
    const std::string& name = question.file_containing_symbol();
    add_file(found(pool.FindFileContainingSymbol(name), "symbol", name), added, answer);
  } else if (question.has_all_extension_numbers_of_type()) {
    // The protos are proto3, whose messages have no extensions.
    const std::string& name = question.all_extension_numbers_of_type();
    found(pool.FindMessageTypeByName(name), "message", name);
    answer.mutable_all_extension_numbers_response()->set_base_type_name(name);
  } else {
    require(question.has_file_containing_extension(), "the request asks for nothing");
    fail(Code::kNotFound, "there is no extension of ",
         quote(question.file_containing_extension().containing_type()));
  }
}

/// Answers one question at a time, and reads the next when the client has taken that.
class ReflectionCall final : public Call {
 public:
  using Call::Call;

  void on_server_change() override {
    if (environment_.ending_streams && waiting_) finish(stopping_status());
  }

 private:
  void begin() override {
    counted_ = environment_.reflections < kMostStreams;
    if (!counted_) {
      return finish(Error(Code::kResourceExhausted,
                          cat(kMostStreams, " reflection streams are open. Close one")));
    }
    ++environment_.reflections;
    read_question();
  }

  void end() override {
    if (counted_) --environment_.reflections;
  }

  void read_question() {
    if (environment_.ending_streams) return finish(stopping_status());
    waiting_ = true;
    expire_at(
        after(steady_now(), environment_.options.idle_timeout),
        {grpc::UNAVAILABLE, "no request has come within --idle-timeout. Open another stream"});
    read([this](grpc::ByteBuffer* bytes) {
      waiting_ = false;
      expire_at(kNoDeadline);
      if (bytes == nullptr) return finish(grpc::Status::OK);
      if (bytes->Length() > kLongestQuestion) {
        return finish(Error(Code::kTooLarge, cat("a reflection request may have at most ",
                                                 format_bytes(kLongestQuestion))));
      }
      method_.read(*bytes, caller_).start(std::nullopt, [this](Answer answer) {
        if (answer.error) return finish(*answer.error);
        write(std::move(answer.message), [this] { read_question(); });
      });
    });
  }

  bool counted_ = false;
  bool waiting_ = false;
};

}  // namespace

std::shared_ptr<Call> make_reflection_call(CallEnvironment& environment, const Method& method) {
  return std::make_shared<ReflectionCall>(environment, method);
}

std::vector<ServiceMethods> reflection_methods(std::vector<std::string> names) {
  std::vector<ServiceMethods> versions;
  for (const protobuf::Descriptor* message :
       {Question::descriptor(), grpc::reflection::v1alpha::ServerReflectionRequest::descriptor()}) {
    names.emplace_back(message->file()->service(0)->full_name());
    versions.emplace_back().name = names.back();
  }
  const Reader read = quick_reader<Question>([names](const Question& question) {
    Description answer;
    answer.set_valid_host(question.host());
    *answer.mutable_original_request() = question;
    // The stream goes on after a question that has no answer.
    if (const auto error = error_of([&] { describe(question, names, answer); })) {
      answer.mutable_error_response()->set_error_code(to_status(*error).error_code());
      answer.mutable_error_response()->set_error_message(error->what());
    }
    return answer;
  });
  for (ServiceMethods& version : versions) {
    version.methods.push_back(
        {"ServerReflectionInfo", Right::kNone, read, Method::Kind::kReflection});
  }
  return versions;
}

}  // namespace boxcar
