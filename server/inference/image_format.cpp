// Images in, and a tensor out for each column of their detections.

#include <algorithm>

#include "engine/graph/ops/shape_rule.h"
#include "server/inference/infer_format.h"
#include "server/inference/parameters.h"
#include "server/inference/wire_tensors.h"
#include "server/pipeline/reply_json.h"

namespace boxcar {
namespace {

constexpr const char* kImageInput = "image";
constexpr const char* kImageForms =
    "BYTES [N], an image file in each element, or UINT8 pixels, [H, W, 3] or [N, H, W, 3]";

void check_count(int64_t images, int most) {
  require(images > 0, "it has no image");
  if (images > most) {
    fail(Code::kTooLarge, "it has ", images, " images, and the limit is ", most,
         "; send fewer at once, or raise --max-request-images and --max-queue");
  }
}

PixelFormat pixel_format(const Parameters& parameters, int64_t channels) {
  if (channels == 1) return PixelFormat::kGray;
  const std::string format = find_parameter(parameters, "pixel_format").value_or("rgb");
  require(format == "rgb" || format == "bgr",
          "for three channels, the parameter pixel_format is rgb or bgr, and not ", quote(format));
  return format == "rgb" ? PixelFormat::kRgb : PixelFormat::kBgr;
}

std::vector<Request> read_images(WireInput input, const Parameters& parameters,
                                 const Request& common, int most) {
  std::vector<Request> requests;
  Shape shape = input.shape();
  if (input.datatype() == kBytesType) {
    check_count(element_count(shape), most);
    for (std::string& file : input.take_strings())
      requests.emplace_back(common).image = std::move(file);
    return requests;
  }
  if (shape.size() == 3) shape.insert(shape.begin(), 1);
  require(input.datatype() == "UINT8" && shape.size() == 4 && (shape[3] == 3 || shape[3] == 1),
          "expected ", kImageForms, ", got ", quote(input.datatype()), to_string(input.shape()),
          ". To send a graph its own tensors, set `output_form: tensors` in its model.yaml");
  check_count(shape[0], most);
  std::string raw = input.take_raw();
  const size_t each = raw.size() / shape[0];
  for (int64_t i = 0; i < shape[0]; ++i) {
    Request& request = requests.emplace_back(common);
    request.pixels = {shape[2], shape[1], pixel_format(parameters, shape[3])};
    if (shape[0] > 1) request.image = raw.substr(i * each, each);
  }
  if (shape[0] == 1) requests[0].image = std::move(raw);
  return requests;
}

/// Whether a column's rows are BYTES. Those of masks are their JSON.
template <class Row>
constexpr bool kIsText =
    std::is_same_v<Row, std::string> || std::is_same_v<Row, Mask> || std::is_same_v<Row, Polygons>;

/// Whether a model has a column with such rows.
template <class Row>
bool has_column(const DetailSpec& details) {
  if (std::is_same_v<Row, Keypoints>) return details.keypoints > 0;
  if (std::is_same_v<Row, RotatedBox>) return details.rotated_boxes;
  const bool of_masks = std::is_same_v<Row, Mask> || std::is_same_v<Row, Polygons>;
  return !of_masks || details.masks != MaskKind::kNone;
}

template <class Row>
WirePort port_of(const char* name, [[maybe_unused]] const DetailSpec& details) {
  if constexpr (kIsText<Row>) {
    return {name, std::string(kBytesType), {kAny}};
  } else if constexpr (std::is_same_v<Row, int32_t>) {
    return {name, "INT32", {kAny}};
  } else if constexpr (std::is_same_v<Row, float>) {
    return {name, "FP32", {kAny}};
  } else if constexpr (std::is_same_v<Row, Keypoints>) {
    return {name, "FP32", {kAny, details.keypoints, 3}};
  } else {
    return {name, "FP32", {kAny, static_cast<int64_t>(std::tuple_size_v<Row>)}};
  }
}

template <class Item>
void append_numbers(const std::vector<Item>& items, std::string& raw) {
  if (items.empty()) return;
  raw.append(reinterpret_cast<const char*>(items.data()), sizeof(Item) * items.size());
}

template <class Row>
void append_rows(const std::vector<Row>& column, WireOutput& output) {
  output.port.shape[0] += std::ssize(column);
  if constexpr (std::is_same_v<Row, std::string>) {
    for (const std::string& text : column) append_string(text, output.raw);
  } else if constexpr (kIsText<Row>) {
    for (const Row& mask : column) append_string(mask_json(mask), output.raw);
  } else if constexpr (std::is_same_v<Row, Keypoints>) {
    for (const Keypoints& keypoints : column) append_numbers(keypoints, output.raw);
  } else {
    append_numbers(column, output.raw);
  }
}

/// A call that names the output `polygons`, and not `masks`, need not set the parameter too.
bool implies_polygons(const inference::ModelInferRequest& message) {
  const auto names = [&](std::string_view name) {
    return std::ranges::any_of(message.outputs(),
                               [&](const auto& output) { return output.name() == name; });
  };
  return names("polygons") && !names("masks") && !find_parameter(message.parameters(), "masks");
}

/// Calls `visit(name, column)` for one image's part of each output.
template <class Visit>
void for_each_output(const Detections& detections, const Visit& visit) {
  Detections::for_each_column(detections,
                              [&]<class Row>(ColumnName name, const std::vector<Row>& column) {
                                // This protocol's streams have no tracker.
                                if constexpr (!std::is_same_v<Row, TrackId>)
                                  visit(name.output, column);
                              });
  visit("counts", std::vector<int32_t>{static_cast<int32_t>(detections.size())});
}

class ImageFormat final : public InferFormat {
 public:
  std::vector<WirePort> inputs(const Model& /*model*/) const override {
    return {{kImageInput, std::string(kBytesType), {kAny}}};
  }

  std::vector<WirePort> outputs(const Model& model) const override {
    const DetailSpec& details = model.info().details;
    std::vector<WirePort> ports;
    for_each_output({}, [&]<class Row>(const char* name, const std::vector<Row>& /*column*/) {
      if (has_column<Row>(details)) ports.push_back(port_of<Row>(name, details));
    });
    return ports;
  }

  std::vector<std::string> parameter_names() const override {
    std::vector<std::string> names = request_option_names(RequestOption::Scope::kImages);
    names.emplace_back("pixel_format");
    return names;
  }

  std::vector<Request> read(inference::ModelInferRequest& message, const Request& common,
                            int most_images) const override {
    require(message.inputs_size() == 1 && message.inputs(0).name() == kImageInput,
            "a detector has one input, '", kImageInput, "', which is ", kImageForms,
            ". To send a graph its own tensors, set `output_form: tensors` in its model.yaml");
    Request each = common;
    if (implies_polygons(message)) each.options.masks = MaskFormat::kPolygons;
    return with_context("input " + quote(kImageInput), [&] {
      return read_images({message, 0}, message.parameters(), each, most_images);
    });
  }

  WireOutput write(const Model& model, size_t index,
                   const std::vector<Reply>& replies) const override {
    WireOutput output{outputs(model)[index]};
    output.port.shape[0] = 0;
    for (const Reply& reply : replies) {
      for_each_output(reply.detections, [&](const char* name, const auto& column) {
        if (output.port.name == name) append_rows(column, output);
      });
    }
    return output;
  }
};

}  // namespace

const InferFormat& image_format() {
  static const ImageFormat format;
  return format;
}

}  // namespace boxcar
