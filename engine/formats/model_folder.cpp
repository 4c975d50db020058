#include "engine/formats/model_folder.h"

#include <algorithm>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "engine/formats/input_file.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

bool is_weights_name(const std::string& given) {
  const std::string name = lower_case(given);
  for (const char* end : {".pth", ".pt", ".ckpt", ".bin", ".pth.tar", ".safetensors", ".onnx"}) {
    if (name.ends_with(end)) return true;
  }
  return is_shard_index(name);
}

bool is_export(const std::string& name) { return lower_case(name).ends_with(".onnx"); }

bool are_exports(const std::vector<std::string>& names) {
  return !names.empty() && std::all_of(names.begin(), names.end(), is_export);
}

/// Scripts pickle all sorts of things, so the name is not enough. A model's weights start early.
bool is_array_pickle(const fs::path& path) {
  if (path.extension() != ".pkl") return false;
  try {
    const std::string start = InputFile(path).text(0, 4096);
    return start.find("backbone.") != std::string::npos ||
           start.find("proposal_generator.") != std::string::npos;
  } catch (const Error&) {
    return false;
  }
}

/// A link to nowhere counts, so that it is reported rather than passed over.
bool is_present(const fs::path& path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

}  // namespace

std::optional<fs::path> LocalFolder::find(const std::string& name) {
  fs::path path = path_ / name;
  return is_present(path) ? std::optional(std::move(path)) : std::nullopt;
}

std::string LocalFolder::default_weights() {
  // transformers' Trainer leaves optimizer.pt, training_args.bin and more beside the weights.
  for (const std::string& name : transformers_weights_names()) {
    if ((is_shard_index(name) || find(kConfigJson)) && find(name)) return name;
  }
  std::vector<std::string> names = weights_files();
  if (!are_exports(names)) std::erase_if(names, is_export);
  if (names.size() == 1) return names[0];
  if (names.empty()) {
    fail(Code::kNotFound, quote_path(path_), " has no weights file (.pth, .pt, .ckpt, .bin, ",
         ".safetensors or .onnx); if it is called something else, name it as `weights` in "
         "model.yaml");
  }
  for (std::string& name : names) name = quote(name);
  fail(Code::kInvalidArgument, quote_path(path_), " has several weights files (", join_some(names),
       "); choose one with `weights: FILE` in model.yaml, or --set weights=FILE");
}

bool LocalFolder::has_only_onnx() const { return are_exports(weights_files()); }

std::vector<std::string> LocalFolder::weights_files() const {
  const std::vector<fs::path> entries = list_folder(path_);
  std::vector<std::string> names;
  for (const fs::path& entry : entries) {
    std::error_code error;
    if (is_weights_name(entry.filename()) && !fs::is_directory(entry, error)) {
      names.push_back(entry.filename());
    }
  }
  if (!names.empty()) return names;
  for (const fs::path& entry : entries) {
    if (is_array_pickle(entry)) names.push_back(entry.filename());
  }
  return names;
}

bool LocalFolder::holds_model() const {
  return is_present(path_ / kModelYaml) || !weights_files().empty();
}

const std::vector<std::string>& transformers_weights_names() {
  static const std::vector<std::string> names = {
      "model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
      "pytorch_model.bin.index.json"};
  return names;
}

bool is_shard_index(std::string_view name) { return name.ends_with(".index.json"); }

std::vector<fs::path> list_folder(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
       !error && entry != end; entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.')) entries.push_back(entry->path());
  }
  require(!error, "cannot list ", quote_path(folder), ": ", error.message());
  std::sort(entries.begin(), entries.end());
  return entries;
}

}  // namespace boxcar
