#include "server/cli/label_writer.h"

#include <algorithm>
#include <map>

#include "engine/base/ascii.h"
#include "engine/base/error_of.h"
#include "engine/evaluation/category_match.h"
#include "engine/evaluation/voc_labels.h"
#include "engine/formats/input_file.h"
#include "server/base/json.h"
#include "server/base/log.h"
#include "server/evaluation/class_lists.h"
#include "server/files/files.h"
#include "server/files/output_file.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

bool is_taken(const fs::path& path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

fs::path root_of(const std::vector<std::string>& sources) {
  fs::path root;
  for (const std::string& source : sources) {
    std::error_code error;
    fs::path folder = full_path(source);
    if (!fs::is_directory(folder, error)) folder = folder.parent_path();
    if (root.empty()) root = folder;
    while (*folder.lexically_relative(root).begin() == "..") root = root.parent_path();
  }
  return root;
}

/// The "labels" of a data set that has "images" beside that, if `folder` is that or is within it.
std::optional<fs::path> data_sets_labels(fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.filename() == "labels" && is_taken(folder.parent_path() / "images")) return folder;
  }
  return std::nullopt;
}

bool has_yolo_labels(const fs::path& folder) {
  bool found = false;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !found && !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() != ".txt") continue;
    error_of([&] { found = !parse_yolo_rows(read_file(entry->path())).empty(); });
  }
  return found;
}

/// Only the first label can be a background, and a YOLO's is not. Any other of that name is a
/// class.
bool is_no_class(const ImageService& model, size_t id) {
  const std::string& label = model.labels()[id];
  if (!is_placeholder_label(label)) return false;
  return id == 0 ? !model.first_label_is_class() : lower_case(label) != "background";
}

/// YOLO has no id for a background. But labels with no names are known by their ids alone.
std::vector<std::string> classes_of(const ImageService& model) {
  const std::vector<std::string>& labels = model.labels();
  const bool have_names = labels_have_names(labels);
  std::vector<std::string> classes;
  for (size_t id = 0; id < labels.size(); ++id) {
    if (have_names && is_no_class(model, id)) continue;
    std::ranges::replace_if(
        classes.emplace_back(labels[id]),
        [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
  }
  return classes;
}

/// Each image's label file: the one that `eval` would read, or else a new one at the image's place.
std::map<fs::path, fs::path> label_files(const std::vector<std::string>& images,
                                         const fs::path& image_root, const fs::path& folder,
                                         const char* extension) {
  std::vector<std::string> existing = files_under(folder);
  std::erase_if(existing, [&](const std::string& file) {
    return !lower_case(file).ends_with(extension) || is_class_list(file);
  });
  std::vector<LabelledPhoto> photos;
  photos.reserve(images.size());
  for (const std::string& image : images) photos.push_back({full_path(image), image_root});
  pair_with_labels(photos, folder, existing, extension);
  std::map<fs::path, fs::path> files;
  for (const LabelledPhoto& photo : photos) {
    fs::path own = folder / fs::path(photo.file).lexically_relative(image_root);
    files[photo.file] =
        photo.labels.empty() ? own.replace_extension(extension) : fs::path(photo.labels);
  }
  return files;
}

}  // namespace

LabelWriter::LabelWriter(const Options& options, const std::vector<std::string>& images,
                         const ImageService& model)
    : options_(options),
      folder_(full_path(options.folder)),
      image_root_(root_of(options.sources)),
      record_(folder_) {
  std::error_code error;
  fs::create_directories(folder_, error);
  require(!error, "--output: cannot make the folder ", quote(options.folder), ": ",
          error.message());
  choose_files(images);
  if (options.format == LabelFormat::kYolo) choose_classes(model);
}

void LabelWriter::choose_files(const std::vector<std::string>& images) {
  const char* extension = options_.format == LabelFormat::kYolo ? ".txt" : ".xml";
  const std::map<fs::path, fs::path> files = label_files(images, image_root_, folder_, extension);
  std::map<fs::path, std::set<fs::path>> owners;
  for (const auto& [image, file] : files) owners[file].insert(image);

  std::set<fs::path> seen;
  for (const std::string& image : images) {
    const fs::path path = full_path(image);
    if (!seen.insert(path).second) continue;
    const fs::path& file = files.at(path);
    sub_folders_.insert(file.parent_path());
    suits_ultralytics_ &= ultralytics_label_path(path) == file;
    // Every tool finds a label file by its image's stem, so no other name would do.
    if (owners[file].size() > 1 || is_class_list(file)) {
      log_error(cat(quote(image), ": its label file, ", quote_path(file.filename()), ", would be ",
                    is_class_list(file) ? "the list of classes" : "another image's too",
                    "; rename the image"));
      ++refused_;
    } else if (may_write(file)) {
      images_.push_back(image);
      files_.push_back(file);
    } else {
      ++kept_;
    }
  }
}

void LabelWriter::choose_classes(const ImageService& model) {
  const std::vector<std::string>& labels = model.labels();
  // A new split must have the ids of the data set's other splits.
  const std::optional<fs::path> all_splits = data_sets_labels(folder_);
  std::set<fs::path> folders = sub_folders_;
  for (const fs::path file : files_under(all_splits.value_or(folder_))) {
    if (file.extension() == ".txt") folders.insert(file.parent_path());
  }
  const bool has_labels = kept_ > 0 || std::ranges::any_of(folders, has_yolo_labels);
  const fs::path top = has_labels ? all_splits.value_or(folder_) : folder_;
  // A data.yaml above a new folder may be of any other data set.
  const int levels = has_labels || all_splits ? kLevelsToClassList : 0;
  const YoloClasses existing = find_classes(has_labels ? folders : sub_folders_, top, levels);
  const bool had_classes = !existing.names.empty();
  has_data_yaml_ = DataYaml::is_named_as_one(existing.source);
  require(had_classes || !has_labels, quote_path(top), " has labels already, and no file ",
          "says what their ids stand for; list the classes' names, one a line, in ",
          quote_path(top / kClassesTxt));
  classes_ = had_classes ? existing.names : classes_of(model);
  class_ids_ = match_names(labels, classes_);

  std::vector<std::string> lacking;
  for (size_t id = 0; id < labels.size(); ++id) {
    const auto is_it = [&](const std::string& text) {
      return text == labels[id] || text == cat(id);
    };
    const bool is_wanted = options_.wanted.empty() || std::ranges::any_of(options_.wanted, is_it);
    if (is_wanted && !class_ids_[id] && !is_no_class(model, id)) {
      lacking.push_back(quote(labels[id]));
    }
  }
  require(
      lacking.empty(), quote_path(existing.source), " lacks the model's ", join_some(lacking, 4),
      "; add them at its end, name the classes to write with --labels, or choose another folder");
  if (had_classes) log_info(cat("the class ids are those of ", quote_path(existing.source)));
}

bool LabelWriter::may_write(const fs::path& file) const {
  return !is_taken(file) || (options_.relabel && record_.is_unchanged(file));
}

void LabelWriter::write_if_missing(const fs::path& file, const std::string& text) const {
  if (!is_taken(file)) write_unsealed_output(file, text, [&] { return !is_taken(file); });
}

void LabelWriter::write(size_t index, const Reply& reply) {
  const fs::path& file = files_[index];
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  require(!error, "cannot make the folder ", quote_path(file.parent_path()), ": ", error.message());

  Detections found = reply.detections;
  std::string text;
  if (options_.format == LabelFormat::kVoc) {
    const fs::path image = full_path(images_[index]);
    text = voc_text(image.parent_path().filename(), image.filename(), reply.size, found);
  } else {
    // A model may report a placeholder, such as the "N/A" in a gap of COCO's ids.
    std::vector<char> has_class(found.size());
    std::vector<size_t> ids;
    for (size_t i = 0; i < found.size(); ++i) {
      const std::optional<size_t> id = class_ids_.at(found.label_ids[i]);
      has_class[i] = id ? 1 : 0;
      if (id) ids.push_back(*id);
    }
    left_out_ += found.size() - ids.size();
    found.keep_rows(has_class);
    text = yolo_text(found, ids, reply.size, reply.details.keypoint_threshold);
    if (!found.keypoints.empty() && found.polygons.empty()) keypoints_ = found.keypoints[0].size();
    // LabelImg looks for the list beside each label file.
    for (const fs::path& folder : {folder_, file.parent_path()}) {
      write_if_missing(folder / kClassesTxt, join(classes_, "\n") + "\n");
    }
  }
  // Someone may be labelling in this folder while the model runs.
  if (!write_unsealed_output(file, text, [&] { return may_write(file); })) {
    ++kept_;
    return;
  }
  record_.note(file, text);
  ++written_;
  objects_ += found.size();
}

std::string LabelWriter::data_yaml() const {
  const std::string images = json_string(image_root_.lexically_relative(folder_).native());
  std::ostringstream text;
  text << "# A model made these labels. Correct them, and set some photos apart as val.\n"
       << "train: " << images << "\nval: " << images << '\n';
  if (keypoints_ > 0) text << "kpt_shape: [" << keypoints_ << ", 3]\n";
  text << "names:\n";
  for (size_t id = 0; id < classes_.size(); ++id) {
    text << "  " << id << ": " << json_string(classes_[id]) << '\n';
  }
  return text.str();
}

void LabelWriter::finish() {
  if (suits_ultralytics_ && written_ > 0 && !has_data_yaml_) {
    write_if_missing(folder_ / kDataYaml, data_yaml());
  }
  log_info(cat("wrote ", written_, written_ == 1 ? " label file" : " label files", " with ",
               objects_, objects_ == 1 ? " object" : " objects", " in ", quote(options_.folder)));
  if (left_out_ > 0) {
    log_warning(cat("left out ", left_out_,
                    " of the model's boxes, whose label is its background or ",
                    "a gap in its ids; to keep them, rename it with --set 'labels=[...]'"));
  }
  if (kept_ == 0) return;
  log_info(cat("kept ", kept_, kept_ == 1 ? " that was" : " that were",
               options_.relabel ? " made or changed by someone else"
                                : " there already; --relabel replaces those that Boxcar wrote and "
                                  "nobody has changed"));
}

}  // namespace boxcar
