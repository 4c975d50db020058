#include "server/cli/coco_printer.h"

#include <charconv>
#include <filesystem>
#include <set>
#include <utility>

#include "engine/evaluation/category_match.h"
#include "server/cli/json_reports.h"
#include "server/files/files.h"

namespace boxcar {
namespace {

/// COCO's files are named by their ids. Others are numbered from 1, in order.
std::vector<int64_t> coco_image_ids(const std::vector<std::string>& files) {
  std::vector<int64_t> ids;
  for (const std::filesystem::path file : files) {
    const std::string stem = file.stem();
    const char* digits = stem.data() + (stem.find_last_not_of("0123456789") + 1);
    int64_t id = 0;
    if (std::from_chars(digits, stem.data() + stem.size(), id).ec == std::errc()) ids.push_back(id);
  }
  if (std::set(ids.begin(), ids.end()).size() < files.size()) {
    ids.resize(files.size());
    for (size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<int64_t>(i) + 1;
  }
  return ids;
}

}  // namespace

CocoPrinter::CocoPrinter(const std::vector<std::string>& files,
                         const std::vector<std::string>& labels)
    : files_(files), ids_(coco_image_ids(files)), categories_(coco_category_ids(labels)) {}

void CocoPrinter::add(size_t index, const Reply& reply) {
  std::string text;
  const Detections& found = reply.detections;
  for (size_t i = 0; i < found.size(); ++i) {
    const auto label = static_cast<size_t>(found.label_ids[i]);
    const size_t category = label < categories_.size() ? categories_[label] : label;
    text += std::exchange(begun_, true) ? ",\n" : "[\n";
    text += coco_result_json(ids_[index], files_[index], category, reply, i);
  }
  print(text);
}

void CocoPrinter::end() const { print(begun_ ? "\n]\n" : "[]\n"); }

}  // namespace boxcar
