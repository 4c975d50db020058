#include "engine/models/onnx/configs/read_configs.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/formats/input_file.h"
#include "engine/formats/onnx/onnx_model.h"
#include "engine/formats/onnx/read_onnx.h"
#include "engine/models/onnx/configs/found_settings.h"
#include "engine/models/onnx/configs/mmdeploy_pipeline.h"
#include "engine/models/onnx/configs/paddle_config.h"

namespace boxcar {

Checkpoint read_onnx(ModelFolder& folder, const std::string& name,
                     const std::filesystem::path& path) {
  Checkpoint checkpoint{.onnx = read_onnx_graph(folder, name, path)};
  with_context(quote_path(path), [&] { read_onnx_metadata(checkpoint); });
  read_transformers_files(folder, checkpoint);
  // Other tools write files called pipeline.json too.
  const auto gives = [&](const char* output) {
    return std::ranges::count(checkpoint.onnx->outputs, output, &Port::name) > 0;
  };
  if (gives("dets") && gives("labels")) read_mmdeploy_pipeline(folder, checkpoint);
  if (std::ranges::count(checkpoint.onnx->inputs, "image", &Port::name) > 0)
    read_paddle_config(folder, checkpoint);
  return checkpoint;
}

}  // namespace boxcar
