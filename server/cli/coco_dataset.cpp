#include "server/cli/coco_dataset.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/base/error.h"
#include "preprocessing/device/image.h"

namespace boxcar {
namespace {

using Json = nlohmann::json;

const Json& field(const Json& record, const char* key, bool (Json::*is_right)() const noexcept,
                  const char* kind) {
  const auto found = record.find(key);
  require(found != record.end() && ((*found).*is_right)(), "'", key, "' must be ", kind);
  return *found;
}

int64_t integer(const Json& record, const char* key) {
  return field(record, key, &Json::is_number_integer, "a whole number").get<int64_t>();
}

std::string text_of(const Json& record, const char* key) {
  return field(record, key, &Json::is_string, "text").get<std::string>();
}

int side(const Json& record, const char* key) {
  const auto pixels = field(record, key, &Json::is_number, "a number").get<double>();
  require(pixels >= 1 && pixels <= kMaxImageSide, "'", key, "' must be from 1 to ", kMaxImageSide);
  return static_cast<int>(pixels);
}

template <class Read>
void for_each_record(const Json& root, const char* key, const Read& read) {
  size_t index = 0;
  for (const Json& record : field(root, key, &Json::is_array, "a list, as in COCO's format")) {
    with_context(cat(key, "[", index++, "]"), [&] { read(record); });
  }
}

template <class Item>
void sort_by_id(std::vector<Item>& items, const char* kind) {
  std::sort(items.begin(), items.end(), [](const Item& a, const Item& b) { return a.id < b.id; });
  for (size_t i = 1; i < items.size(); ++i) {
    require(items[i - 1].id != items[i].id, "two ", kind, " have the id ", items[i].id);
  }
}

template <class Item>
size_t index_of(const std::vector<Item>& items, const Json& record, const char* key) {
  const int64_t id = integer(record, key);
  const auto found = std::partition_point(items.begin(), items.end(),
                                          [&](const Item& item) { return item.id < id; });
  require(found != items.end() && found->id == id, "its ", key, ", ", id, ", is not in the file");
  return found - items.begin();
}

CocoDataset::Object read_object(const Json& record, const CocoDataset& dataset) {
  CocoDataset::Object object{index_of(dataset.categories, record, "category_id")};
  const Json& box = field(record, "bbox", &Json::is_array, "four numbers");
  require(box.size() == 4 &&
              std::all_of(box.begin(), box.end(), [](const Json& x) { return x.is_number(); }),
          "'bbox' must be four numbers");
  object.box = box.get<CocoBox>();
  object.area = record.contains("area")
                    ? field(record, "area", &Json::is_number, "a number").get<double>()
                    : object.box[2] * object.box[3];
  const auto crowd = record.find("iscrowd");
  object.crowd = crowd != record.end() && (crowd->is_boolean() ? crowd->get<bool>() : *crowd == 1);
  return object;
}

Json parse_json(std::string_view text) {
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // After "[json.exception.NAME] ".
    fail(Code::kInvalidArgument, "it is not JSON: ", quote(message.substr(message.find(' ') + 1)));
  }
}

}  // namespace

CocoDataset parse_coco_dataset(std::string_view text) {
  const Json root = parse_json(text);
  CocoDataset dataset;
  for_each_record(root, "images", [&](const Json& record) {
    dataset.photos.push_back({integer(record, "id"),
                              text_of(record, "file_name"),
                              {side(record, "height"), side(record, "width")}});
  });
  for_each_record(root, "categories", [&](const Json& record) {
    dataset.categories.push_back({integer(record, "id"), text_of(record, "name")});
  });
  sort_by_id(dataset.photos, "images");
  sort_by_id(dataset.categories, "categories");
  for_each_record(root, "annotations", [&](const Json& record) {
    dataset.photos[index_of(dataset.photos, record, "image_id")].objects.push_back(
        read_object(record, dataset));
  });
  return dataset;
}

}  // namespace boxcar
