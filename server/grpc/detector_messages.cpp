#include "server/grpc/detector_messages.h"

#include <algorithm>
#include <limits>

#include "engine/base/error.h"
#include "server/base/json.h"
#include "server/grpc/wire.h"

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

  // A request's is a count, and a track's id is an int64.
  void get(const Message& from, std::optional<int64_t>& value) const {
    if (!access_->HasField(from, field_)) return;
    if (!is_int64()) return get(from, value.emplace());
    value = access_->GetInt64(from, field_);
  }
  void set(Message& to, const std::optional<int64_t>& value) const {
    if (value) is_int64() ? access_->SetInt64(&to, field_, *value) : set(to, *value);
  }

  void get(const Message& from, bool& on) const { on = access_->GetBool(from, field_); }
  void set(Message& to, bool on) const { access_->SetBool(&to, field_, on); }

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

  void get(const Message& from, MaskFormat& format) const {
    const std::string text = access_->GetString(from, field_);
    if (!text.empty())
      format = with_context(field_->name(), [&] { return parse_mask_format(text); });
  }
  void set(Message& to, MaskFormat format) const { set(to, std::string(to_string(format))); }

  void get(const Message& from, Mask& mask) const {
    const auto& message = static_cast<const v1::Mask&>(access_->GetMessage(from, field_));
    if (message.size_size() == 2) {
      mask.size = {static_cast<int>(message.size(0)), static_cast<int>(message.size(1))};
    }
    mask.counts = message.counts();
  }
  void set(Message& to, const Mask& mask) const {
    auto& message = static_cast<v1::Mask&>(*access_->MutableMessage(&to, field_));
    message.add_size(mask.size.height);
    message.add_size(mask.size.width);
    message.set_counts(mask.counts);
  }

  void get(const Message& from, Polygons& polygons) const {
    polygons.resize(access_->FieldSize(from, field_));
    for (int i = 0; i < std::ssize(polygons); ++i) {
      const auto& points = item<v1::Polygon>(from, i).points();
      polygons[i].assign(points.begin(), points.end());
    }
  }
  void set(Message& to, const Polygons& polygons) const {
    for (const std::vector<float>& points : polygons) {
      add<v1::Polygon>(to).mutable_points()->Add(points.begin(), points.end());
    }
  }

  void get(const Message& from, Keypoints& keypoints) const {
    keypoints.resize(access_->FieldSize(from, field_));
    for (int i = 0; i < std::ssize(keypoints); ++i) {
      const auto& point = item<v1::Keypoint>(from, i);
      keypoints[i] = {point.x(), point.y(), point.score()};
    }
  }
  void set(Message& to, const Keypoints& keypoints) const {
    for (const auto& [x, y, score] : keypoints) {
      auto& point = add<v1::Keypoint>(to);
      point.set_x(x);
      point.set_y(y);
      point.set_score(score);
    }
  }

 private:
  bool is_int64() const {
    return field_->cpp_type() == google::protobuf::FieldDescriptor::CPPTYPE_INT64;
  }
  template <class Item>
  const Item& item(const Message& from, int index) const {
    return static_cast<const Item&>(access_->GetRepeatedMessage(from, field_, index));
  }
  template <class Item>
  Item& add(Message& to) const {
    return static_cast<Item&>(*access_->AddMessage(&to, field_));
  }

  const google::protobuf::Reflection* access_;
  const google::protobuf::FieldDescriptor* field_;
};

/// Whose rule made the masks does not travel, and matters no more once they are pixels.
DetailSpec read_details(const v1::Details& message) {
  DetailSpec details;
  details.masks = message.masks() ? MaskKind::kUltralytics : MaskKind::kNone;
  details.keypoints = static_cast<int>(message.keypoints());
  details.keypoint_names.assign(message.keypoint_names().begin(), message.keypoint_names().end());
  details.skeleton.reserve(message.skeleton_size());
  for (const v1::Limb& limb : message.skeleton()) {
    details.skeleton.push_back({static_cast<int>(limb.start()), static_cast<int>(limb.end())});
  }
  details.keypoint_threshold = message.keypoint_threshold();
  details.rotated_boxes = message.rotated_boxes();
  return details;
}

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

void read_detections(const v1::DetectResponse& message, Reply& reply) {
  reply.details = read_details(message.details());
  reply.masks = message.masks().empty() ? MaskFormat::kNone : parse_mask_format(message.masks());
  Detections& found = reply.detections;
  Detections::for_each_column(found, [&](ColumnName name, auto& column) {
    const ProtoField field(v1::Detection::default_instance(), name.field);
    for (const v1::Detection& row : message.detections()) field.get(row, column.emplace_back());
  });
  // A field that was never set reads as an empty one.
  if (reply.masks != MaskFormat::kRle) found.masks.clear();
  if (reply.masks != MaskFormat::kPolygons) found.polygons.clear();
  if (reply.details.keypoints == 0) found.keypoints.clear();
  if (!reply.details.rotated_boxes) found.rotated_boxes.clear();
  if (!message.tracked()) found.track_ids.clear();
}

void write_details(const DetailSpec& details, v1::Details& message) {
  message.set_masks(details.masks != MaskKind::kNone);
  message.set_keypoints(details.keypoints);
  for (const std::string& name : details.keypoint_names) message.add_keypoint_names(name);
  for (const auto& [start, end] : details.skeleton) {
    v1::Limb& limb = *message.add_skeleton();
    limb.set_start(start);
    limb.set_end(end);
  }
  message.set_keypoint_threshold(details.keypoint_threshold);
  message.set_rotated_boxes(details.rotated_boxes);
}

void write_detections(const Reply& reply, v1::DetectResponse& message) {
  if (reply.details.any()) write_details(reply.details, *message.mutable_details());
  if (reply.masks != MaskFormat::kNone) message.set_masks(to_string(reply.masks));
  const Detections& detections = reply.detections;
  message.set_tracked(!detections.track_ids.empty());
  for (size_t i = 0; i < detections.size(); ++i) message.add_detections();
  Detections::for_each_column(detections, [&](ColumnName name, const auto& column) {
    const ProtoField field(v1::Detection::default_instance(), name.field);
    for (int i = 0; i < std::ssize(column); ++i)
      field.set(*message.mutable_detections(i), column[i]);
  });
}

void write_reply(const Reply& reply, v1::DetectResponse& message) {
  if (reply.error) {
    message.set_error(valid_utf8(reply.error->what()));
    message.set_error_code(to_status(*reply.error).error_code());
    message.set_dropped(reply.error->code() == Code::kDropped);
    return;
  }
  message.set_model(reply.model);
  message.set_model_version(reply.version);
  message.set_width(reply.size.width);
  message.set_height(reply.size.height);
  write_detections(reply, message);
  v1::Timings& timings = *message.mutable_timings();
  timings.set_queue_ms(in_milliseconds(reply.timings.queue));
  timings.set_decode_ms(in_milliseconds(reply.timings.decode));
  timings.set_preprocess_ms(in_milliseconds(reply.timings.preprocess));
  timings.set_inference_ms(in_milliseconds(reply.timings.inference));
  timings.set_postprocess_ms(in_milliseconds(reply.timings.postprocess));
  timings.set_total_ms(in_milliseconds(reply.timings.total));
}

}  // namespace boxcar
