#include "server/cli/json_object.h"

namespace boxcar {

std::string JsonObject::json_of(const Datum& value) {
  switch (value.kind()) {
    case Datum::Kind::kNull:
      return "null";
    case Datum::Kind::kBool:
      return value.as_bool() ? "true" : "false";
    case Datum::Kind::kNumber:
      // Not as the file spelt it, since JSON has no 007 and no .5.
      return Datum::number(value.as_number()).to_string();
    case Datum::Kind::kString:
      return json_string(value.as_string());
    case Datum::Kind::kList:
    case Datum::Kind::kMap:
      break;
  }
  if (value.is_map()) {
    JsonObject object;
    for (const std::string& key : value.keys()) object.datum(key, *value.find(key));
    return object.to_string();
  }
  std::vector<std::string> items;
  for (const Datum& item : value.as_list()) items.push_back(json_of(item));
  return cat("[", join(items, ","), "]");
}

}  // namespace boxcar
