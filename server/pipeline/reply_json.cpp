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

Json rows_of(const Detections& detections) {
  size_t columns = 0;
  Detections::for_each_column(detections, [&](ColumnName, const auto&) { ++columns; });
  Json::array_t rows(detections.size());
  for (Json& row : rows) row = object_with_room(columns);
  Detections::for_each_column(detections, [&](ColumnName name, const auto& column) {
    for (size_t i = 0; i < column.size(); ++i) {
      rows[i].get_ref<Json::object_t&>().emplace_back(name.field, column[i]);
    }
  });
  return rows;
}

}  // namespace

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
