#include <algorithm>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/base/error.h"
#include "engine/formats/onnx/onnx_file.h"
#include "engine/formats/onnx/read_onnx.h"
#include "engine/formats/text/yaml.h"
#include "engine/models/checkpoint/quantized_file.h"
#include "engine/models/onnx/configs/found_settings.h"

namespace boxcar {
namespace {

constexpr const char* kCure = "; the file is damaged, so copy it or quantize the model again";

class Reader {
 public:
  Reader(const InputFile& file, SafetensorsIndex index) : file_(file), index_(std::move(index)) {
    const std::string& format = index_.metadata.find(kQuantizedKey)->as_string();
    if (format != cat(kQuantizedFormat)) {
      fail(Code::kUnsupported, "it is a quantized model of format ", quote(format),
           ", and this Boxcar reads format ", kQuantizedFormat, "; upgrade Boxcar");
    }
    std::erase_if(index_.tensors, [&](const StoredTensor& stored) {
      return stored.name.starts_with("onnx/") &&
             graphs_.emplace(stored.name, stored.storage).second;
    });
    tensors_ = index_.read(file);
  }

  Checkpoint read() {
    Checkpoint checkpoint{.weights = weights("weights"),
                          .onnx = graph("graph"),
                          .backbone = graph("backbone"),
                          .quantization = quantization()};
    if (checkpoint.onnx) {
      read_onnx_metadata(checkpoint);
      checkpoint.onnx->defaults_are_found = index_.metadata.find("defaults_are_found") != nullptr;
    }
    for (const Source source : {Source::kAssumed, Source::kFound}) {
      const Datum* text = index_.metadata.find(cat("settings/", to_string(source)));
      if (text == nullptr) continue;
      const Datum settings = parse_yaml(text->as_string());
      for (const std::string& key : settings.keys()) {
        checkpoint.settings.replace(key, *settings.find(key), source);
      }
    }
    if (index_.metadata.find(kServesHeadsKey) == nullptr) turn_off_heads(checkpoint);
    return checkpoint;
  }

 private:
  static void turn_off_heads(Checkpoint& checkpoint) {
    for (const char* head : {"mask", "keypoint"}) {
      const auto is_its = [modules = cat("roi_heads.", head, '_')](const auto& entry) {
        return entry.first.find(modules) != std::string::npos;
      };
      if (std::ranges::any_of(checkpoint.weights, is_its))
        checkpoint.settings.set(cat(head, "_on"), Datum::boolean(false), Source::kFound);
    }
  }

  /// Empty if the file lacks it.
  std::vector<float> numbers(const std::string& name) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) return {};
    const std::span<const float> values = found->second.values<const float>();
    require(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }),
            quote(name), " is not finite", kCure);
    return {values.begin(), values.end()};
  }

  void scale(const std::string& name, const Tensor& tensor) const {
    const std::vector<float> rows = numbers("rows/" + name);
    std::vector<float> columns = numbers("columns/" + name);
    if (rows.empty()) return;
    if (columns.empty()) columns = {1};
    const int64_t runs = std::ssize(rows) * std::ssize(columns);
    require(tensor.type.elements() % runs == 0, "the scales of ", quote(name), " do not fit it",
            kCure);
    const int64_t length = tensor.type.elements() / runs;
    auto* next = tensor.as<float>();
    for (const float row : rows) {
      for (const float column : columns) {
        for (int64_t i = 0; i < length; ++i) *next++ *= row * column;
      }
    }
  }

  NamedTensors weights(const std::string& part) const {
    NamedTensors found;
    std::vector<const NamedTensors::value_type*> entries;
    for (const auto& entry : tensors_) {
      if (!entry.first.starts_with(part + "/")) continue;
      found[entry.first.substr(part.size() + 1)] = entry.second;
      entries.push_back(&entry);
    }
    parallel_for(std::ssize(entries),
                 [&](int64_t i, int) { scale(entries[i]->first, entries[i]->second); });
    return found;
  }

  std::shared_ptr<OnnxModel> graph(const std::string& part) const {
    const auto found = graphs_.find("onnx/" + part);
    if (found == graphs_.end()) return nullptr;
    const auto no_data = [](const std::string& location) -> std::filesystem::path {
      fail(Code::kUnsupported, "a subgraph has external data in ", quote(location),
           "; export the model as one file");
    };
    OnnxFile onnx = read_onnx_file(file_, no_data, found->second.position, found->second.bytes);
    onnx.graph.initializers.merge(weights(part));
    return make_onnx_model(onnx);
  }

  /// Without scales if the file lacks it.
  Grid scales_and_zeros(const std::string& side, const std::string& key) const {
    Grid grid{numbers(cat(side, "_scales/", key))};
    const std::vector<float> zeros = numbers(cat(side, "_zeros/", key));
    const auto is_scale = [](float scale) { return std::isnormal(scale) && scale > 0; };
    const auto is_code = [](float zero) { return zero >= 0 && zero <= Grid::kLastCode; };
    require(zeros.size() == grid.scales.size() && std::ranges::all_of(grid.scales, is_scale) &&
                std::ranges::all_of(zeros, is_code),
            "the ", side, " scales and zero points of ", quote(key), " are not sound", kCure);
    grid.zeros.assign(zeros.begin(), zeros.end());
    return grid;
  }

  std::shared_ptr<const Quantization> quantization() const {
    constexpr std::string_view kPrefix = "operator/";
    auto table = std::make_shared<Quantization>();
    if (const Datum* pixels = index_.metadata.find("pixel_settings")) {
      table->pixel_settings = pixels->as_string();
    }
    for (const std::string& name : index_.metadata.keys()) {
      if (!name.starts_with(kPrefix)) continue;
      const std::string key = name.substr(kPrefix.size());
      LayerQuantization& layer = table->layers[key];
      layer = {index_.metadata.find(name)->as_string(), scales_and_zeros("input", key),
               scales_and_zeros("output", key), numbers("bias/" + key)};
      if (layer.output->scales.empty()) layer.output.reset();
    }
    return table;
  }

  const InputFile& file_;
  SafetensorsIndex index_;
  std::map<std::string, Storage> graphs_;
  NamedTensors tensors_;
};

}  // namespace

std::string pixel_settings(const Settings& settings) {
  std::vector<std::string> parts;
  for (const auto& [key, setting] : settings.all()) {
    if (key == "channel_order" || key == "image_mean" || key == "image_std" ||
        key == "rescale_factor") {
      parts.push_back(cat(key, '=', setting.value.to_string()));
    }
  }
  return parts.empty() ? "the defaults" : join(parts, " ");
}

Checkpoint read_safetensors_file(const InputFile& file) {
  SafetensorsIndex index(file);
  if (!index.is_quantized()) return {index.read(file)};
  return Reader(file, std::move(index)).read();
}

}  // namespace boxcar
