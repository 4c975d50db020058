#include "server/grpc/detector_messages.h"

#include <algorithm>
#include <limits>

#include "engine/base/error.h"

namespace boxcar {
namespace {

using google::protobuf::Message;

/// One field of a kind of message, with a get() and a set() for each type that stands for one.
class ProtoField {
 public:
  ProtoField(const Message& example, const char* name)
      : access_(example.GetReflection()), field_(example.GetDescriptor()->FindFieldByName(name)) {
    if (field_ == nullptr) fail(Code::kInternal, example.GetTypeName(), " has no field ", name);
  }

  void get(const Message& from, float& value) const { value = access_->GetFloat(from, field_); }
  void set(Message& to, float value) const { access_->SetFloat(&to, field_, value); }

  void get(const Message& from, std::optional<float>& value) const {
    if (access_->HasField(from, field_)) get(from, value.emplace());
  }
  void set(Message& to, const std::optional<float>& value) const {
    if (value) set(to, *value);
  }

  void get(const Message& from, int32_t& value) const { value = access_->GetInt32(from, field_); }
  void set(Message& to, int32_t value) const { access_->SetInt32(&to, field_, value); }

  // A count is a uint32.
  void get(const Message& from, int64_t& count) const { count = access_->GetUInt32(from, field_); }
  void set(Message& to, int64_t count) const {
    access_->SetUInt32(&to, field_, std::min<int64_t>(count, std::numeric_limits<uint32_t>::max()));
  }

  void get(const Message& from, std::string& text) const {
    text = access_->GetString(from, field_);
  }
  void set(Message& to, const std::string& text) const { access_->SetString(&to, field_, text); }

  void get(const Message& from, std::vector<std::string>& list) const {
    list.resize(access_->FieldSize(from, field_));
    for (int i = 0; i < std::ssize(list); ++i)
      list[i] = access_->GetRepeatedString(from, field_, i);
  }
  void set(Message& to, const std::vector<std::string>& list) const {
    for (const std::string& item : list) access_->AddString(&to, field_, item);
  }

  template <size_t kCount>
  void get(const Message& from, std::array<float, kCount>& numbers) const {
    const int count = std::min<int>(access_->FieldSize(from, field_), kCount);
    for (int i = 0; i < count; ++i) numbers[i] = access_->GetRepeatedFloat(from, field_, i);
  }
  template <size_t kCount>
  void set(Message& to, const std::array<float, kCount>& numbers) const {
    for (const float number : numbers) access_->AddFloat(&to, field_, number);
  }

 private:
  const google::protobuf::Reflection* access_;
  const google::protobuf::FieldDescriptor* field_;
};

}  // namespace

RequestOptions read_options(const v1::DetectRequest& message) {
  RequestOptions options;
  for (const RequestOption& option : request_options()) {
    const ProtoField field(message, option.name);
    std::visit([&](auto member) { field.get(message, options.*member); }, option.member);
  }
  return options;
}

void write_options(const RequestOptions& options, v1::DetectRequest& message) {
  for (const RequestOption& option : request_options()) {
    const ProtoField field(message, option.name);
    std::visit([&](auto member) { field.set(message, options.*member); }, option.member);
  }
}

Detections read_detections(const v1::DetectResponse& message) {
  Detections detections;
  Detections::for_each_column(detections, [&](ColumnName name, auto& column) {
    const ProtoField field(v1::Detection::default_instance(), name.field);
    for (const v1::Detection& row : message.detections()) field.get(row, column.emplace_back());
  });
  return detections;
}

void write_detections(const Detections& detections, v1::DetectResponse& message) {
  for (size_t i = 0; i < detections.size(); ++i) message.add_detections();
  Detections::for_each_column(detections, [&](ColumnName name, const auto& column) {
    const ProtoField field(v1::Detection::default_instance(), name.field);
    for (int i = 0; i < std::ssize(column); ++i)
      field.set(*message.mutable_detections(i), column[i]);
  });
}

}  // namespace boxcar
