#include "server/pipeline/reply_json.h"

#include <nlohmann/json.hpp>
#include <utility>

namespace boxcar {
namespace {

/// An ordered object copies its members, with all that is in them, whenever it grows.
Json object_with_room(size_t members) {
  Json object = Json::object();
  object.get_ref<Json::object_t&>().reserve(members);
  return object;
}

template <class Value>
void add_member(Json& row, const char* key, const Value& value) {
  row.get_ref<Json::object_t&>().emplace_back(key, value);
}

void add_member(Json& row, const char* key, const TrackId& id) {
  if (id) add_member(row, key, *id);
}

Json rows_of(const Detections& detections) {
  size_t columns = 0;
  Detections::for_each_column(
      detections, [&](ColumnName, const auto& column) { columns += column.empty() ? 0 : 1; });
  Json::array_t rows(detections.size());
  for (Json& row : rows) row = object_with_room(columns);
  Detections::for_each_column(detections, [&](ColumnName name, const auto& column) {
    for (size_t i = 0; i < column.size(); ++i) add_member(rows[i], name.field, column[i]);
  });
  return rows;
}

}  // namespace

void to_json(Json& object, const Mask& mask) {
  object["size"] = Json::array({mask.size.height, mask.size.width});
  object["counts"] = mask.counts;
}

std::string mask_json(const Mask& mask) { return json_text(Json(mask)); }
std::string mask_json(const Polygons& polygons) { return json_text(Json(polygons)); }

Json details_object(const DetailSpec& details) {
  return {
      {"masks", details.masks != MaskKind::kNone},        {"keypoints", details.keypoints},
      {"keypoint_names", details.keypoint_names},         {"skeleton", details.skeleton},
      {"keypoint_threshold", details.keypoint_threshold}, {"rotated_boxes", details.rotated_boxes}};
}

std::string details_json(const DetailSpec& details) { return json_text(details_object(details)); }

Json reply_object(std::string_view source, const Reply& reply) {
  constexpr size_t kMembersOverHttp = 8;
  Json object = object_with_room(kMembersOverHttp);
  object["source"] = source;
  if (reply.error) {
    object["error"] = reply.error->what();
    return object;
  }
  object["width"] = reply.size.width;
  object["height"] = reply.size.height;
  object["detections"] = rows_of(reply.detections);
  return object;
}

std::string reply_json(std::string_view source, const Reply& reply) {
  return json_text(reply_object(source, reply));
}

}  // namespace boxcar
