#include "server/evaluation/label_folder.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/base/ascii.h"
#include "engine/base/error_of.h"
#include "engine/evaluation/voc_labels.h"
#include "engine/formats/input_file.h"
#include "server/base/log.h"
#include "server/evaluation/class_lists.h"
#include "server/files/files.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

bool is_labelled(const LabelledPhoto& photo) { return !photo.labels.empty(); }

void warn_of(std::string_view what, const std::vector<std::string>& files) {
  if (files.empty()) return;
  std::vector<std::string> names(files.size());
  std::ranges::transform(files, names.begin(), [](const fs::path& file) {
    return quote_path(file.parent_path().filename() / file.filename());
  });
  log_warning(cat(what, ": ", join_some(names, 3)));
}

std::vector<LabelledPhoto> photos_of(const std::vector<std::string>& arguments) {
  std::vector<LabelledPhoto> photos;
  std::set<std::string> seen;
  for (const std::string& argument : arguments) {
    const fs::path path = full_path(argument);
    std::error_code error;
    const bool is_folder = fs::is_directory(path, error);
    const std::vector<std::string> files =
        is_folder ? photos_under(path) : std::vector{path.string()};
    if (files.empty()) fail(Code::kNotFound, "the folder ", quote(argument), " holds no images");
    for (const std::string& file : files) {
      if (seen.insert(file).second) photos.push_back({file, is_folder ? path : path.parent_path()});
    }
  }
  return photos;
}

std::vector<std::string> ending_in(std::vector<std::string> files, std::string_view extension) {
  std::erase_if(files, [&](const std::string& file) {
    return !lower_case(file).ends_with(extension) || is_class_list(file);
  });
  return files;
}

std::vector<std::string> unpaired(const std::vector<std::string>& files,
                                  const std::vector<LabelledPhoto>& photos) {
  std::set left(files.begin(), files.end());
  for (const LabelledPhoto& photo : photos) left.erase(photo.labels);
  return {left.begin(), left.end()};
}

/// Empty for a file that is not Pascal VOC's.
std::string photo_named_in(const std::string& xml) {
  std::string name;
  error_of([&] { name = parse_voc(read_file(xml)).file_name; });
  return name;
}

/// <filename> goes stale when files are renamed, so it only settles what their own names cannot.
void pair_by_file_name(std::vector<LabelledPhoto>& photos, const std::vector<std::string>& files) {
  const auto name_of = [](const LabelledPhoto& photo) { return fs::path(photo.file).filename(); };
  std::map<std::string, std::vector<LabelledPhoto*>> sharing;
  for (LabelledPhoto& photo : photos) {
    if (is_labelled(photo)) sharing[photo.labels].push_back(&photo);
  }
  for (const auto& [xml, sharers] : sharing) {
    if (sharers.size() == 1) continue;
    const std::string name = photo_named_in(xml);
    const auto is_named = [&](const LabelledPhoto* photo) { return name_of(*photo) == name; };
    if (std::ranges::count_if(sharers, is_named) != 1) continue;
    for (LabelledPhoto* photo : sharers) {
      if (!is_named(photo)) photo->labels.clear();
    }
  }
  if (std::ranges::all_of(photos, is_labelled)) return;
  std::multimap<std::string, std::string> by_name;
  for (const std::string& xml : unpaired(files, photos)) by_name.emplace(photo_named_in(xml), xml);
  for (LabelledPhoto& photo : photos) {
    if (!is_labelled(photo) && by_name.count(name_of(photo)) == 1) {
      photo.labels = by_name.find(name_of(photo))->second;
    }
  }
}

void check_none_is_shared(const std::vector<LabelledPhoto>& photos) {
  std::map<std::string, const LabelledPhoto*> owners;
  for (const LabelledPhoto& photo : photos) {
    if (!is_labelled(photo)) continue;
    const auto [owner, is_first] = owners.emplace(photo.labels, &photo);
    if (is_first) continue;
    fail(Code::kInvalidArgument, quote(photo.labels), " could be the labels of ",
         quote(owner->second->file), " or of ", quote(photo.file), "; rename or leave out one");
  }
}

std::vector<std::string> unlabelled(const std::vector<LabelledPhoto>& photos) {
  std::vector<std::string> files;
  for (const LabelledPhoto& photo : photos) {
    if (!is_labelled(photo)) files.push_back(photo.file);
  }
  return files;
}

constexpr const char* kBackgrounds = "taken to show no objects, since they have no label file";

[[noreturn]] void fail_for_no_labels(const std::string& folder, const LabelledPhoto& photo,
                                     const std::vector<std::string>& files) {
  const std::vector<std::string> json = ending_in(files, ".json");
  const std::vector<std::string> xml = ending_in(files, ".xml");
  // CVAT's own format is one XML file, which the parser's message tells from Pascal VOC's.
  if (xml.size() == 1) with_context(quote(xml[0]), [&] { parse_voc(read_file(xml[0])); });
  const std::string stem = fs::path(photo.file).stem();
  fail(
      Code::kNotFound, quote(folder), " has no label file for any of the photos, such as ",
      quote(stem + ".xml"), " or ", quote(stem + ".txt"),
      json.empty() ? "" : cat("; for COCO's format, give the file itself, as in ", quote(json[0])));
}

}  // namespace

LabelFolder::LabelFolder(const std::vector<std::string>& arguments, const std::string& folder,
                         std::optional<LabelFormat> format) {
  const fs::path top = full_path(folder);
  const std::vector<std::string> files = files_under(top);
  const std::vector<std::string> xml = ending_in(files, ".xml");
  const std::vector<std::string> txt = ending_in(files, ".txt");
  std::vector<LabelledPhoto> voc = photos_of(arguments);
  std::vector<LabelledPhoto> yolo = voc;
  if (format != LabelFormat::kYolo) {
    pair_with_labels(voc, top, xml, ".xml");
    pair_by_file_name(voc, xml);
  }
  if (format != LabelFormat::kVoc) pair_with_labels(yolo, top, txt, ".txt");
  const bool is_voc = std::ranges::any_of(voc, is_labelled);
  const bool is_yolo = std::ranges::any_of(yolo, is_labelled);
  if (!is_voc && !is_yolo) fail_for_no_labels(folder, voc.at(0), files);
  require(is_voc != is_yolo, quote(folder),
          " has both Pascal VOC's .xml and YOLO's .txt files for ",
          "these photos; choose with --annotations-format voc or yolo");

  format_ = is_voc ? LabelFormat::kVoc : LabelFormat::kYolo;
  photos_ = std::move(is_voc ? voc : yolo);
  check_none_is_shared(photos_);
  std::set<fs::path> label_folders;
  std::set<fs::path> photo_folders;
  for (const LabelledPhoto& photo : photos_) {
    if (!is_labelled(photo)) continue;
    label_folders.insert(fs::path(photo.labels).parent_path());
    photo_folders.insert(photo.folder);
  }
  // Files in other folders are other splits', or no labels at all.
  std::vector<std::string> spare = unpaired(is_voc ? xml : txt, photos_);
  std::erase_if(spare,
                [&](const fs::path& file) { return !label_folders.contains(file.parent_path()); });
  warn_of("left out, since no photo goes with them", spare);

  // `quantize` is given folders with no labels too, whose photos are not known to be empty.
  std::erase_if(photos_, [&](const auto& photo) { return !photo_folders.contains(photo.folder); });
  warn_of(is_voc ? "left out, since they have no label file" : kBackgrounds, unlabelled(photos_));
  if (is_voc) std::erase_if(photos_, std::not_fn(is_labelled));
  if (is_yolo) classes_ = find_classes(label_folders, top, kLevelsToClassList);
}

LabelFolder::LabelFolder(const DataYaml& yaml, const std::string& split)
    : classes_(yaml.classes()) {
  const std::vector<std::string> files = yaml.photos(split);
  photos_.reserve(files.size());
  for (const fs::path file : files) {
    std::error_code error;
    fs::path labels = ultralytics_label_path(file);
    if (!fs::exists(labels, error)) {  // Ultralytics follows a link to a split's folder first.
      labels = ultralytics_label_path(fs::canonical(file.parent_path(), error) / file.filename());
    }
    photos_.push_back({file, file.parent_path(), fs::exists(labels, error) ? labels : ""});
  }
  if (std::ranges::none_of(photos_, is_labelled)) {
    fail(Code::kNotFound, "none of the photos of ", quote(split), " has a label file, such as ",
         quote_path(ultralytics_label_path(files.at(0))),
         "; for labels that are elsewhere, give the photos' folder and --annotations FOLDER");
  }
  check_none_is_shared(photos_);
  warn_of(kBackgrounds, unlabelled(photos_));
}

CocoDataset LabelFolder::read(const DetectorInfo& model) const {
  CocoDataset dataset = format_ == LabelFormat::kVoc ? read_voc() : read_yolo(model);
  std::vector<std::string> flat;
  std::vector<std::string> repeating;
  for (size_t i = 0; i < photos_.size(); ++i) {
    CocoDataset::Photo& photo = dataset.photos[i];
    photo.id = static_cast<int64_t>(i);
    photo.file_name = photos_[i].file;
    std::set<std::pair<size_t, CocoBox>> boxes;
    bool any_flat = false;
    for (const CocoDataset::Object& object : photo.objects) {
      boxes.emplace(object.category, object.box);
      any_flat |= object.box[2] * object.box[3] == 0;
    }
    if (any_flat) flat.push_back(photos_[i].labels);
    if (boxes.size() < photo.objects.size()) repeating.push_back(photos_[i].labels);
  }
  warn_of("a box of no area counts as an object that no model finds, and is in", flat);
  warn_of("a box that is given twice counts as two objects, and is in", repeating);
  return dataset;
}

}  // namespace boxcar
