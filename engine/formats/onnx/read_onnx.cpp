#include "engine/formats/onnx/read_onnx.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/formats/file_format.h"
#include "engine/formats/onnx/importer.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

/// Where links lead, it has to lie by the model's name or by the model itself, as in a hub's cache.
fs::path find_data(ModelFolder& folder, const std::string& name, const fs::path& model,
                   const std::string& location) {
  const auto refuse = [&] {
    fail(Code::kInvalidArgument, "its external data ", quote(location),
         " is outside the model's folder; export the model with its data beside it");
  };
  if (!stays_inside(location) || location.find('\0') != std::string::npos) refuse();
  const std::optional<fs::path> path = folder.find(fs::path(name).parent_path() / location);
  if (!path) {
    fail(Code::kNotFound, "its external data ", quote(location),
         " is missing; copy that file beside the model");
  }
  const auto real = [](const fs::path& any) {
    std::error_code error;
    return fs::weakly_canonical(fs::absolute(any, error), error);
  };
  const auto is_under = [&](const fs::path& home) {
    return stays_inside(real(*path).lexically_relative(home));
  };
  // huggingface_hub keeps each file among its repository's blobs, or among those that all share.
  for (fs::path above = real(fs::path(model).replace_filename(".")); above.has_relative_path();
       above = above.parent_path()) {
    const fs::path repository = above.parent_path();
    if (above.filename() == "snapshots" && repository.filename().string().starts_with("models--") &&
        (is_under(repository / "blobs") || is_under(repository.parent_path() / "blobs"))) {
      return *path;
    }
  }
  if (!is_under(real(fs::path(model).replace_filename("."))) &&
      !is_under(real(model).parent_path())) {
    refuse();
  }
  return *path;
}

}  // namespace

bool is_onnx_file(const fs::path& path) {
  return with_context(quote_path(path),
                      [&] { return starts_as_onnx(InputFile(path).text(0, 512)); });
}

std::shared_ptr<OnnxModel> make_onnx_model(const OnnxFile& file) {
  return std::make_shared<OnnxModel>(import_onnx(file));
}

std::shared_ptr<OnnxModel> read_onnx_graph(ModelFolder& folder, const std::string& name,
                                           const fs::path& path) {
  std::shared_ptr<OnnxModel> model;
  read_unchanged(path, [&](const InputFile& file) {
    model = nullptr;  // An earlier attempt's memory.
    OnnxSource source{path};
    OnnxFile onnx = read_onnx_file(file, [&](const std::string& location) {
      return source.data_files[location] = find_data(folder, name, path, location);
    });
    model = make_onnx_model(onnx);
    model->source = std::move(source);
  });
  return model;
}

}  // namespace boxcar
