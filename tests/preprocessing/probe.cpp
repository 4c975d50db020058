// Shows pytest what preprocessing makes of an input. Each request and each reply is a line of JSON,
// followed by as many bytes as its "bytes" says.
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/base/error.h"
#include "preprocessing/cpu/prepare.h"
#include "preprocessing/decode/decode.h"
#include "preprocessing/decode/raw_pixels.h"
#include "preprocessing/decode/strips/strip_image.h"
#include "preprocessing/recipe/recipe_maker.h"
#include "tests/support/image_files.h"

namespace boxcar {
namespace {

using Json = nlohmann::json;

Datum to_datum(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return Datum::boolean(json);
  if (json.is_number()) return Datum::number(json);
  if (json.is_string()) return Datum::string(json);
  std::vector<std::string> keys;
  std::vector<Datum> values;
  for (const auto& item : json.items()) {
    keys.push_back(item.key());
    values.push_back(to_datum(item.value()));
  }
  return json.is_array() ? Datum::list(values) : Datum::map(keys, values);
}

Size to_size(const Json& json) { return {json[0], json[1]}; }
Json to_json(Size size) { return {size.height, size.width}; }

InputSpec to_spec(const Json& json) {
  InputSpec spec;
  const auto read = [&](const char* key, auto& field) { field = json.value(key, field); };
  const auto read_size = [&](const char* key, std::optional<Size>& field) {
    if (json.contains(key)) field = to_size(json[key]);
  };
  if (json["framework"] == "transformers") spec.framework = InputSpec::Framework::kTransformers;
  if (json["framework"] == "letterbox") spec.framework = InputSpec::Framework::kLetterbox;
  if (json["framework"] == "detectron2") spec.framework = InputSpec::Framework::kDetectron2;
  spec.transforms = to_datum(json.value("transforms", Json()));
  read("min_size", spec.min_size);
  read("max_size", spec.max_size);
  read("mean", spec.mean);
  read("deviation", spec.deviation);
  read("size_divisible", spec.size_divisible);
  read("do_resize", spec.do_resize);
  read("interpolation", spec.interpolation);
  read("rescale_factor", spec.rescale_factor);
  read("bgr", spec.bgr);
  read("pad_value", spec.pad_value);
  read_size("fixed_size", spec.fixed_size);
  read_size("fit_size", spec.fit_size);
  read_size("pad_size", spec.pad_size);
  return spec;
}

Tensor input_for(const Recipe& recipe, int images, Layout layout) {
  return Tensor({DType::kF32, {images, 3, recipe.padded.height, recipe.padded.width}, layout});
}

/// Takes every tile of a file, as `detect --tile` does, and then its overview.
Json read_in_strips(const std::string& path, int tile, const DecodeOptions& options) {
  StripImage strips(path, options);
  const Size size = strips.size();
  const int step = tile * 4 / 5;
  std::vector<ImageRegion> regions;
  for (int y = 0; y < size.height; y += step) {
    for (int x = 0; x < size.width; x += step) {
      regions.push_back({x, y, {std::min(tile, size.height - y), std::min(tile, size.width - x)}});
    }
  }
  const size_t count = strips.plan(regions).size();
  const size_t most_bytes = strips.most_bytes(1);
  for (size_t i = 0; i < count; ++i) strips.take(i);
  return {{"overview", to_json(strips.overview().size())}, {"most_bytes", most_bytes}};
}

/// The reply's fields go in `reply`, and its bytes are returned.
std::string answer(const Json& request, const std::string& bytes, Json& reply) {
  const std::string command = request["command"];
  const ThreadScope threads(request.value("threads", 1));
  const DecodeOptions options{request.value("upright", true)};
  hwy::SetSupportedTargetsForTest(request.value("target", int64_t{0}));
  const auto raw_image = [&] {
    const Size size = to_size(request["size"]);
    return to_image({bytes, size.width, size.height});
  };

  if (command == "targets") {
    reply["targets"] = hwy::SupportedAndGeneratedTargets();
  } else if (command == "header") {
    const ImageHeader header = read_image_header(bytes, options);
    reply = {{"format", to_string(header.format)},
             {"size", to_json(header.size)},
             {"decode_bytes", header.decode_bytes}};
  } else if (command == "decode") {
    const Image image = decode_image(bytes, options);
    reply["size"] = to_json(image.size());
    if (!request.value("pixels", true)) return {};
    return {reinterpret_cast<const char*>(image.data()), Image::bytes_for(image.size())};
  } else if (command == "strips") {
    reply = read_in_strips(request["path"], request["tile"], options);
  } else if (command == "overview") {
    const std::string path = request["path"];
    reply["size"] = to_json(read_image_size(path, options));
    if (!request.value("pixels", true)) return {};
    const Image image = StripImage(path, options).overview();
    return {reinterpret_cast<const char*>(image.data()), Image::bytes_for(image.size())};
  } else if (command == "encode") {
    return request["format"] == "PNG" ? encode_png(raw_image()) : encode_jpeg(raw_image());
  } else if (command == "recipe") {
    const Recipe recipe = RecipeMaker(to_spec(request["spec"])).make(to_size(request["size"]));
    Json boxes = Json::array();
    for (const Json& box : request.value("boxes", boxes))
      boxes.push_back(recipe.way_back.to_original(box));
    reply = {{"size", to_json(recipe.size)},
             {"padded", to_json(recipe.padded)},
             {"scratch_bytes", recipe.scratch_bytes},
             {"boxes", boxes}};
  } else if (command == "prepare") {
    // The middle image of three, so that a write outside it shows.
    const Image image = raw_image();
    const Recipe recipe = RecipeMaker(to_spec(request["spec"])).make(image.size());
    const Tensor batch =
        input_for(recipe, 3, request["channels_last"] ? Layout::kChannelsLast : Layout::kPlain);
    std::fill_n(batch.as<float>(), batch.type.elements(), NAN);
    prepare_image(recipe, image, batch, 1);
    reply["padded"] = to_json(recipe.padded);
    return {batch.as<char>(), batch.type.bytes()};
  }
  return {};
}

}  // namespace
}  // namespace boxcar

int main() {  // NOLINT(bugprone-exception-escape): any but an Error should end the test.
  using boxcar::Json;
  for (std::string line; std::getline(std::cin, line);) {
    const Json request = Json::parse(line);
    std::string bytes(request["bytes"].get<size_t>(), '\0');
    std::cin.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
    Json reply;
    std::string result;
    try {
      result = boxcar::answer(request, bytes, reply);
    } catch (const boxcar::Error& error) {
      const boxcar::Code code = error.code();
      reply = {{"error", error.what()},
               {"code", code == boxcar::Code::kInvalidArgument ? "invalid"
                        : code == boxcar::Code::kTooLarge      ? "too large"
                        : code == boxcar::Code::kUnsupported   ? "unsupported"
                                                               : "other"}};
    }
    reply["bytes"] = result.size();
    std::cout << reply << '\n' << result << std::flush;
  }
}
