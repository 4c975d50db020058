#include "engine/evaluation/coco_dataset.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "engine/base/error_of.h"
#include "engine/masks/rle.h"

namespace boxcar {
namespace {

using Json = nlohmann::json;

const Json& field(const Json& record, const char* key, bool (Json::*is_right)() const noexcept,
                  const char* kind) {
  const auto found = record.find(key);
  require(found != record.end() && ((*found).*is_right)(), "'", key, "' must be ", kind);
  return *found;
}

/// pandas writes 1.0 for 1, and some labelling tools write text.
CocoId id_of(const Json& record, const char* key) {
  const auto found = record.find(key);
  if (found != record.end() && found->is_string()) return found->get<std::string>();
  const Json& id = field(record, key, &Json::is_number, "a whole number or text");
  if (id.is_number_integer()) return id.get<int64_t>();
  const auto number = id.get<double>();
  require(number == std::floor(number) && std::abs(number) < 1e18, "'", key,
          "' must be a whole number or text");
  return static_cast<int64_t>(number);
}

/// Under which 1 and "1" are the same id.
std::string spelling(const CocoId& id) {
  const auto* number = std::get_if<int64_t>(&id);
  return number != nullptr ? std::to_string(*number) : std::get<std::string>(id);
}

std::string shown(const CocoId& id) {
  return std::holds_alternative<int64_t>(id) ? spelling(id) : quote(spelling(id));
}

/// Places in a list, by the spelling of their ids.
using Index = std::map<std::string, size_t>;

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

/// In pycocotools' order, which decides between equal scores.
template <class Item>
Index sort_by_id(std::vector<Item>& items, const char* kind) {
  std::sort(items.begin(), items.end(), [](const Item& a, const Item& b) { return a.id < b.id; });
  Index index;
  for (size_t i = 0; i < items.size(); ++i) {
    if (!index.emplace(spelling(items[i].id), i).second) {
      fail(Code::kInvalidArgument, "two ", kind, " have the id ", shown(items[i].id));
    }
  }
  return index;
}

size_t index_of(const Index& index, const Json& record, const char* key) {
  const CocoId id = id_of(record, key);
  const auto found = index.find(spelling(id));
  if (found != index.end()) return found->second;
  fail(Code::kInvalidArgument, "its ", key, ", ", shown(id), ", is not in the file");
}

CocoDataset::Object read_object(const Json& record, const Index& categories) {
  CocoDataset::Object object{index_of(categories, record, "category_id")};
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

template <class Number>
std::vector<Number> numbers_of(const Json& list, const char* name, double least, double most) {
  const auto fits = [&](const Json& x) {
    return x.is_number() && x.get<double>() >= least && x.get<double>() <= most;
  };
  require(list.is_array() && std::all_of(list.begin(), list.end(), fits), name,
          " must be a list of numbers from ", least, " to ", most);
  return list.get<std::vector<Number>>();
}

void read_mask(const Json& record, Size size, CocoDataset::Object& object) {
  const auto mask = record.find("segmentation");
  require(mask != record.end() && !mask->empty(), "it has no 'segmentation'");
  if (mask->is_array()) {
    object.polygons.reserve(mask->size());
    for (const Json& polygon : *mask) {
      object.polygons.push_back(
          numbers_of<double>(polygon, "each polygon", -kMaxImageSide, kMaxImageSide));
    }
    return;
  }
  require(mask->contains("counts") && mask->contains("size"),
          "'segmentation' must be a list of polygons, or have 'size' and 'counts'");
  require(mask->at("size") == Json::array({size.height, size.width}),
          "its mask's 'size' is not its image's height and width");
  const Json& counts = mask->at("counts");
  object.run_lengths = counts.is_string() ? run_lengths({size, counts.get<std::string>()})
                                          : numbers_of<uint32_t>(counts, "'counts'", 0, UINT32_MAX);
  require(std::accumulate(object.run_lengths.begin(), object.run_lengths.end(), int64_t{0}) ==
              int64_t{size.height} * size.width,
          "its mask's 'counts' do not add up to its size");
}

/// `count` is how many keypoints the objects before it have, or 0 if none has any.
void read_keypoints(const Json& record, size_t& count, CocoDataset::Object& object) {
  const auto list = record.find("keypoints");
  if (list == record.end() || list->empty()) return;
  object.keypoints = numbers_of<double>(*list, "'keypoints'", -kMaxImageSide, kMaxImageSide);
  const size_t numbers = object.keypoints.size();
  if (count == 0) count = numbers / 3;
  require(numbers == 3 * count, "'keypoints' has ", numbers,
          " numbers, and needs three for each of ", count);
  for (size_t i = 2; i < numbers; i += 3) object.has_labelled_keypoints |= object.keypoints[i] > 0;
  if (const auto given = record.find("num_keypoints"); given != record.end()) {
    object.has_labelled_keypoints = *given != 0;
  }
}

/// Runs `read` for the annotation at `index` unless there is a fault, and makes its failure one.
template <class Read>
void note_fault(std::string& fault, size_t index, const Read& read) {
  if (!fault.empty()) return;
  if (const auto error = error_of(read)) fault = cat("annotations[", index, "]: ", error->what());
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

std::optional<int64_t> CocoDataset::Category::number() const {
  const std::string text = spelling(id);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

CocoDataset parse_coco_dataset(std::string_view text) {
  const Json root = parse_json(text);
  CocoDataset dataset;
  for_each_record(root, "images", [&](const Json& record) {
    std::string file_name = text_of(record, "file_name");
    std::ranges::replace(file_name, '\\', '/');
    dataset.photos.push_back({id_of(record, "id"),
                              std::move(file_name),
                              {side(record, "height"), side(record, "width")}});
  });
  for_each_record(root, "categories", [&](const Json& record) {
    dataset.categories.push_back({id_of(record, "id"), text_of(record, "name")});
  });
  const Index photos = sort_by_id(dataset.photos, "images");
  const Index categories = sort_by_id(dataset.categories, "categories");
  size_t index = 0;
  for_each_record(root, "annotations", [&](const Json& record) {
    CocoDataset::Photo& photo = dataset.photos[index_of(photos, record, "image_id")];
    CocoDataset::Object& object = photo.objects.emplace_back(read_object(record, categories));
    note_fault(dataset.mask_fault, index, [&] { read_mask(record, photo.size, object); });
    note_fault(dataset.keypoint_fault, index,
               [&] { read_keypoints(record, dataset.keypoints, object); });
    ++index;
  });
  return dataset;
}

}  // namespace boxcar
