#include "engine/quantize/write_quantized.h"

#include <algorithm>
#include <bit>

#include "engine/base/error.h"
#include "engine/formats/onnx/onnx_file.h"

// The file holds the source's own tensors, under their own names, so that it is built and optimised
// as the source is. Passes only ever scale a layer's filters, which leaves their codes as they are.

namespace boxcar {
namespace {

// Smaller tensors stay in float32.
constexpr int64_t kLeastQuantizedElements = 1024;

float largest_of(std::span<const float> values) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

/// The bits of each as a float16, or nothing if that would change any.
std::optional<std::vector<uint16_t>> exact_halves(std::span<const float> values) {
  constexpr uint32_t kExponentGap = (127U - 15U) << 10U;
  std::vector<uint16_t> halves;
  halves.reserve(values.size());
  for (const float value : values) {
    const float size = std::abs(value);
    const auto bits = std::bit_cast<uint32_t>(size);
    const bool is_subnormal = size < 0x1p-14F;
    const float steps = size * 0x1p24F;
    if (is_subnormal ? steps != whole(steps) : size > 65504 || bits % (1U << 13U) != 0) {
      return std::nullopt;
    }
    const uint32_t half =
        is_subnormal ? static_cast<uint32_t>(steps) : (bits >> 13U) - kExponentGap;
    halves.push_back(static_cast<uint16_t>(half | (std::signbit(value) ? 0x8000U : 0U)));
  }
  return halves;
}

/// A tensor of the source, seen as a layer's filters: as it lies, or transposed.
struct Filters {
  float at(int64_t filter, int64_t index) const {
    return transposed ? data[index * count + filter] : data[filter * depth + index];
  }

  /// Whether each filter of `weight` is a multiple of its own.
  bool lead_to(const Tensor& weight) const {
    bool alive = false;
    for (int64_t k = 0; k < count; ++k) {
      const std::span<const float> filter = weight.values<const float>().subspan(k * depth, depth);
      const auto top = std::ranges::max_element(filter, {}, [](float x) { return std::abs(x); });
      if (std::abs(*top) < kLeastStep) continue;  // A dead filter, which says nothing.
      alive = true;
      const float ratio = *top / at(k, top - filter.begin());
      const float tolerance = 1e-4F * std::abs(*top);
      for (int64_t i = 0; i < depth; ++i) {
        if (!(std::abs(filter[i] - ratio * at(k, i)) <= tolerance)) return false;
      }
    }
    return alive;
  }

  const float* data;
  int64_t count;
  int64_t depth;
  bool transposed;
  const StoredLayer* layer;
};

/// The one layer whose weights come from `tensor`. Names would not do: exporters put nodes between
/// the two.
std::optional<Filters> find_layer(const Tensor& tensor, const std::vector<StoredLayer>& layers) {
  std::optional<Filters> found;
  for (const StoredLayer& layer : layers) {
    const int64_t count = layer.weight.dim(0);
    if (layer.weight.type.elements() != tensor.type.elements()) continue;
    for (const bool transposed : {false, true}) {
      const Filters filters{tensor.as<float>(), count, tensor.type.elements() / count, transposed,
                            &layer};
      const bool shaped = transposed ? tensor.type.rank() == 2 && layer.weight.type.rank() == 2 &&
                                           tensor.dim(1) == count
                                     : tensor.dim(0) == count;
      if (!shaped || !filters.lead_to(layer.weight)) continue;
      if (found && found->layer->input != layer.input) return std::nullopt;
      found = filters;
      break;
    }
  }
  return found;
}

class Writer {
 public:
  Writer(const std::vector<StoredLayer>& layers, const std::string& pixels) : layers_(layers) {
    file_.note(kQuantizedKey, cat(kQuantizedFormat));
    file_.note(kServesHeadsKey, "true");
    file_.note("pixel_settings", pixels);
  }

  void add_weights(const std::string& part, const NamedTensors& tensors) {
    for (const auto& [own_name, tensor] : tensors) {
      const std::string name = cat(part, '/', own_name);
      const std::span<const float> values = tensor.values<const float>();
      // Other large constants, such as anchors, may have to be exact.
      const bool may_quantize =
          tensor.type.rank() >= 2 && std::ssize(values) >= kLeastQuantizedElements &&
          std::ranges::all_of(values, [](float x) { return std::isfinite(x); });
      const auto filters = may_quantize ? find_layer(tensor, layers_) : std::nullopt;
      // A checkpoint in float16 has weights that no layer takes whole, or that only training uses.
      if (const auto halves = may_quantize && !filters ? exact_halves(values) : std::nullopt) {
        file_.add<uint16_t>(name, tensor.shape(), *halves);
      } else if (!filters) {
        file_.add(name, tensor.shape(), values);
      } else if (filters->layer->input.scales.empty()) {
        add_shorts(name, tensor);
      } else {
        add_bytes(name, tensor, *filters);
      }
    }
  }

  void add_graph(const std::string& part, const OnnxModel& model) {
    const OnnxParts parts =
        with_context(quote_path(model.source.path), [&] { return take_onnx_apart(model.source); });
    file_.add("onnx/" + part, parts.graph);
    add_weights(part, parts.floats);
    if (model.defaults_are_found) file_.note("defaults_are_found", "true");
  }

  void add_layer(const std::string& key, const LayerQuantization& layer) {
    const auto add_scales = [&](const char* side, const Grid& grid) {
      file_.add(cat(side, "_scales/", key), grid.scales);
      file_.add(cat(side, "_zeros/", key), grid.zeros);
    };
    file_.note("operator/" + key, layer.op);
    add_scales("input", layer.input);
    if (layer.output) add_scales("output", *layer.output);
    file_.add("bias/" + key, layer.bias_correction);
  }

  void add_settings(Source source, const std::string& yaml) {
    if (!yaml.empty()) file_.note(cat("settings/", to_string(source)), yaml);
  }

  std::string finish() && { return std::move(file_).finish(); }

 private:
  void add_shorts(const std::string& name, const Tensor& tensor) {
    const int64_t length = tensor.type.elements() / tensor.dim(0);
    std::vector<float> steps;
    std::vector<int16_t> codes;
    for (int64_t first = 0; first < tensor.type.elements(); first += length) {
      const auto row = tensor.values<const float>().subspan(first, length);
      const float step = steps.emplace_back(std::max(largest_of(row) / INT16_MAX, kLeastStep));
      for (const float value : row) codes.push_back(static_cast<int16_t>(whole(value / step)));
    }
    file_.add<int16_t>(name, tensor.shape(), codes);
    file_.add("rows/" + name, steps);
  }

  void add_bytes(const std::string& name, const Tensor& tensor, const Filters& filters) {
    const Grid& input = filters.layer->input;
    const int64_t taps = filters.depth / input.channels();
    std::vector<float> steps;
    std::vector<float> products(filters.depth);
    std::vector<int8_t> codes(tensor.type.elements());
    for (int64_t k = 0; k < filters.count; ++k) {
      for (int64_t c = 0, i = 0; c < input.channels(); ++c) {
        for (int64_t tap = 0; tap < taps; ++tap, ++i)
          products[i] = filters.at(k, i) * input.scale(c);
      }
      const float step =
          steps.emplace_back(std::max(largest_of(products) / kLargestWeightCode, kLeastStep));
      for (float& product : products) product /= step;
      round_filter(products, taps);
      for (int64_t i = 0; i < filters.depth; ++i) {
        codes[filters.transposed ? i * filters.count + k : k * filters.depth + i] =
            static_cast<int8_t>(products[i]);
      }
    }
    std::vector<float> inverses;
    inverses.reserve(input.scales.size());
    for (const float scale : input.scales) inverses.push_back(1 / scale);
    file_.add<int8_t>(name, tensor.shape(), codes);
    file_.add("rows/" + name, filters.transposed ? inverses : steps);
    file_.add("columns/" + name, filters.transposed ? steps : inverses);
  }

  const std::vector<StoredLayer>& layers_;
  SafetensorsWriter file_;
};

std::string yaml_of(const Settings& settings, Source source) {
  std::string text;
  for (const auto& [key, setting] : settings.all()) {
    if (setting.source == source) text += cat(key, ": ", setting.value.to_string(), '\n');
  }
  return text;
}

}  // namespace

QuantizedFiles write_quantized(const Checkpoint& source, const Quantization& quantization,
                               const std::vector<StoredLayer>& layers) {
  Writer writer(layers, pixel_settings(source.settings));
  writer.add_weights("weights", source.weights);
  if (source.onnx) writer.add_graph("graph", *source.onnx);
  if (source.backbone) writer.add_graph("backbone", *source.backbone);
  for (const auto& [key, layer] : quantization.layers) writer.add_layer(key, layer);
  for (const Source origin : {Source::kAssumed, Source::kFound}) {
    writer.add_settings(origin, yaml_of(source.settings, origin));
  }
  return {cat("format: 1\nweights: ", kQuantizedWeights, '\n',
              yaml_of(source.settings, Source::kGiven)),
          std::move(writer).finish()};
}

}  // namespace boxcar
