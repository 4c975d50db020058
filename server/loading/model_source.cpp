#include "server/loading/model_source.h"

#include <algorithm>
#include <map>

#include "engine/base/error.h"
#include "engine/formats/input_file.h"
#include "engine/formats/model_folder.h"
#include "server/loading/cache_files.h"
#include "server/loading/hub_cache.h"
#include "server/loading/torch_cache.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHubPrefix = "hf:";
constexpr std::string_view kTorchvisionPrefix = "torchvision:";
constexpr size_t kMaxNameBytes = 255;

void check_name(const ModelSource& source) {
  require(is_model_name(source.name), quote(source.name), " cannot name a model: a name is 1 to ",
          kMaxNameBytes, " bytes of UTF-8, with no slash or control character; give one as NAME=",
          quote(to_string(source)));
}

ModelSource hub_source(const std::string& text) {
  const size_t at = text.find('@');
  ModelSource source{.kind = ModelSource::Kind::kHub, .location = text.substr(0, at)};
  if (at != std::string::npos) source.revision = text.substr(at + 1);
  const size_t slash = source.location.find('/');
  source.name = source.location.substr(slash + 1);
  require(slash != std::string::npos && is_plain_name(source.location.substr(0, slash)) &&
              is_plain_name(source.name) && source.location.find("--") == std::string::npos,
          "expected hf:OWNER/NAME, as in hf:facebook/detr-resnet-50, got ", quote("hf:" + text));
  require(stays_inside(source.revision) && !source.revision.ends_with('/') &&
              std::all_of(source.revision.begin(), source.revision.end(),
                          [](unsigned char c) { return c > ' ' && c != 0x7f; }),
          "expected a branch, a tag or a commit after the @, got ", quote(source.revision));
  return source;
}

ModelSource folder_source(const fs::path& folder) {
  std::error_code error;
  const fs::path full = (fs::absolute(folder, error) / "").lexically_normal();
  return {.name = full.parent_path().filename(), .location = folder};
}

[[noreturn]] void refuse_missing(const std::string& text, const std::error_code& error) {
  std::string hint;
  const fs::path parent = fs::path(text).parent_path();
  if (text.starts_with("http://") || text.starts_with("https://")) {
    hint = "; download the file first, or name a model on the hub as hf:OWNER/NAME";
  } else if (text.starts_with("fasterrcnn_") && text.find('.') == std::string::npos) {
    hint = "; for torchvision's COCO weights write " + quote("torchvision:" + text);
  } else if (is_plain_name(parent.string()) && !file_exists(parent) &&
             text.find('.') == std::string::npos) {
    hint = "; for a model on the Hugging Face hub write " + quote("hf:" + text);
  } else if (text.starts_with("~/")) {
    hint = "; the shell did not expand the ~, so write $HOME";
  }
  fail(Code::kNotFound, "cannot open the model ", quote_path(text), ": ", error.message(), hint);
}

std::vector<ModelSource> path_sources(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (!fs::exists(status)) refuse_missing(path, error);
  if (!fs::is_directory(status)) {
    if (path.filename() == kModelYaml || path.filename() == kConfigJson) {
      return {folder_source(path.has_parent_path() ? path.parent_path() : ".")};
    }
    return {{.name = path.stem(), .location = path}};
  }
  if (LocalFolder(path).holds_model()) return {folder_source(path)};

  std::vector<ModelSource> sources;
  for (const fs::path& entry : list_folder(path)) {
    // A mounted volume has lost+found, which only root may list.
    if (entry.filename() == "lost+found" || !fs::is_directory(entry, error)) continue;
    if (LocalFolder(entry).holds_model()) sources.push_back(folder_source(entry));
  }
  if (sources.empty()) {
    fail(Code::kNotFound, "there is no model in ", quote_path(path), ": neither it nor a folder in",
         " it has a model.yaml or a weights file (.pth, .pt, .ckpt, .bin or .safetensors). If its",
         " models have numbered versions, serve it with --repository");
  }
  return sources;
}

std::vector<ModelSource> unnamed_sources(const std::string& model) {
  require(!model.empty(), "the model is empty; give a weights file, a folder, hf:OWNER/NAME or ",
          "torchvision:BUILDER");
  if (model.starts_with(kHubPrefix)) return {hub_source(model.substr(kHubPrefix.size()))};
  if (model.starts_with(kTorchvisionPrefix)) {
    const std::string builder(
        published_weights_for(model.substr(kTorchvisionPrefix.size())).builder);
    return {{.name = builder, .kind = ModelSource::Kind::kTorchvision, .location = builder}};
  }
  return path_sources(model);
}

std::vector<ModelSource> sources_of(const std::string& argument) {
  // Lightning calls its files epoch=3-step=500.ckpt, so a path that exists is never split.
  const size_t equals = argument.find_first_of("=/");
  if (equals == std::string::npos || argument[equals] != '=' || file_exists(argument) ||
      argument.starts_with(kHubPrefix)) {
    return unnamed_sources(argument);
  }
  std::vector<ModelSource> sources =
      with_context(quote_path(argument) + ", read as NAME=MODEL",
                   [&] { return unnamed_sources(argument.substr(equals + 1)); });
  require(sources.size() == 1, quote(argument), " gives one name to ", sources.size(),
          " models; leave it out, and each takes its folder's name");
  sources[0].name = argument.substr(0, equals);
  return sources;
}

}  // namespace

bool is_model_name(const std::string& name) {
  return !name.empty() && name.size() <= kMaxNameBytes && name != "." && name != ".." &&
         is_utf8(name) && std::none_of(name.begin(), name.end(), [](unsigned char c) {
           return c < ' ' || c == 0x7f || c == '/';
         });
}

std::string to_string(const ModelSource& source) {
  if (source.kind == ModelSource::Kind::kPath) return source.location;
  if (source.kind == ModelSource::Kind::kTorchvision) {
    return cat(kTorchvisionPrefix, source.location);
  }
  return cat(kHubPrefix, source.location, source.revision == "main" ? "" : '@' + source.revision);
}

std::vector<ModelSource> resolve_models(const std::vector<std::string>& arguments) {
  std::vector<ModelSource> all;
  std::map<std::string, std::string> taken;
  for (const std::string& argument : arguments) {
    for (const ModelSource& source : sources_of(argument)) {
      check_name(source);
      const auto [earlier, added] = taken.emplace(source.name, to_string(source));
      require(added, quote_path(earlier->second), " and ", quote_path(to_string(source)),
              " are both named ", quote(source.name), "; name one of them with NAME=MODEL");
      all.push_back(source);
    }
  }
  return all;
}

ModelSource resolve_model(const std::string& argument) {
  const std::vector<ModelSource> sources = resolve_models({argument});
  std::vector<std::string> names;
  names.reserve(sources.size());
  for (const ModelSource& source : sources) names.push_back(quote(source.name));
  require(sources.size() == 1, quote_path(argument), " holds several models (", join_some(names),
          "), and this command takes one; name its folder");
  return sources[0];
}

}  // namespace boxcar
