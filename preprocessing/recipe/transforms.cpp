#include "preprocessing/recipe/transforms.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "engine/base/error.h"
#include "engine/input/named_size.h"

namespace boxcar {
namespace {

constexpr size_t kMaxSteps = 64;

/// Where `name` is in `names`.
size_t position(std::string_view what, std::string_view name,
                const std::vector<std::string>& names) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found != names.end()) return found - names.begin();
  require(!names.empty(), "unknown ", what, ' ', quote(name), "; there are none");
  fail(Code::kInvalidArgument, "unknown ", what, ' ', quote(name), "; did you mean ",
       quote(nearest(name, names)), "? The choices are ", join(names));
}

/// The values of torchvision's InterpolationMode, in the order of Interpolation.
std::vector<std::string> interpolation_names() {
  return {"nearest", "nearest-exact", "bilinear", "bicubic", "lanczos"};
}

/// One step's arguments. Errors gain the argument's name.
class Arguments {
 public:
  Arguments(const Datum& given, const std::vector<std::string>& names) : given_(given) {
    if (given.is_null()) return;
    require(given.is_map(), "expected named arguments, such as {",
            names.empty() ? "" : names[0] + ": ...", "}, got ", quote(given.to_string(), 80));
    for (const std::string& key : given.keys()) position("argument", key, names);
  }

  /// Calls `use` with the argument's value, if it was given.
  template <class Use>
  void optional(std::string_view name, const Use& use) const {
    if (const Datum* value = find(name)) with_context(name, [&] { use(*value); });
  }

  template <class Use>
  void required(std::string_view name, const Use& use) const {
    require(find(name) != nullptr, "the argument ", quote(name), " is missing");
    optional(name, use);
  }

 private:
  const Datum* find(std::string_view name) const {
    return given_.is_null() ? nullptr : given_.find(name);
  }

  const Datum& given_;
};

/// A list's items, or a lone value as a list of one.
std::vector<Datum> items(const Datum& value) {
  return value.is_list() ? value.as_list() : std::vector<Datum>{value};
}

std::vector<int> lengths(const Datum& value, int least) {
  std::vector<int> result;
  for (const Datum& item : items(value)) {
    result.push_back(static_cast<int>(item.as_int(least, kMaxStepSide)));
  }
  return result;
}

std::vector<int> one_or_two_sides(const Datum& value) {
  if (value.is_map()) {
    const Size size = parse_named_size(value, kMaxStepSide);
    return {size.height, size.width};
  }
  std::vector<int> sides = lengths(value, 1);
  require(sides.size() == 1 || sides.size() == 2,
          "expected one number or {width: W, height: H}, got ", quote(value.to_string(), 80));
  return sides;
}

Channels channels(const Datum& value, double least = -std::numeric_limits<float>::max(),
                  double most = std::numeric_limits<float>::max()) {
  const std::vector<Datum> given = items(value);
  require(given.size() == 1 || given.size() == 3, "expected one number or three, got ",
          quote(value.to_string(), 80));
  Channels result{};
  for (size_t c = 0; c < 3; ++c) {
    result[c] = static_cast<float>(given[c % given.size()].as_number(least, most));
  }
  return result;
}

/// Reads steps in order, because what one may do depends on the image that those before it leave.
class Parser {
 public:
  void add(const std::string& name, const Datum& given) {
    using Read = void (Parser::*)(const Datum&);
    const std::vector<std::pair<std::string, Read>> steps = {
        {"resize", &Parser::resize},     {"center_crop", &Parser::center_crop},
        {"pad", &Parser::pad},           {"grayscale", &Parser::grayscale},
        {"to_dtype", &Parser::to_dtype}, {"normalize", &Parser::normalize},
        {"to_image", &Parser::to_image}};
    std::vector<std::string> names;
    names.reserve(steps.size());
    for (const auto& step : steps) names.push_back(step.first);
    const Read read = steps[position("step", name, names)].second;
    with_context(name, [&] { (this->*read)(given); });
  }

  std::vector<Transform> take() { return std::move(transforms_); }

 private:
  void resize(const Datum& given) {
    const Arguments arguments(given, {"size", "interpolation", "max_size", "antialias"});
    ResizeTransform resize;
    arguments.optional("size", [&](const Datum& value) {
      if (value.is_null()) return;
      const std::vector<int> sides = one_or_two_sides(value);
      if (sides.size() == 1) resize.short_side = sides[0];
      if (sides.size() == 2) resize.size = Size{sides[0], sides[1]};
    });
    arguments.optional("max_size", [&](const Datum& value) {
      if (!value.is_null()) resize.max_size = static_cast<int>(value.as_int(1, kMaxStepSide));
    });
    arguments.optional("interpolation", [&](const Datum& value) {
      resize.filter = parse_filter(value.as_string());
    });
    arguments.optional("antialias", [&](const Datum& value) {
      require(resize.filter.arithmetic == ByteArithmetic::kTorch,
              "Pillow always antialiases, and OpenCV never does; leave it out");
      resize.filter.antialias = !value.is_null() && value.as_bool();
    });
    require(resize.size || resize.short_side || resize.max_size, "give a size or a max_size");
    require(!(resize.size && resize.max_size),
            "max_size goes with a size of one number, not with a width and a height");
    require(!resize.short_side || !resize.max_size || *resize.max_size > *resize.short_side,
            "max_size must be greater than size");
    require(resize.filter.antialias || resize.filter.interpolation != Interpolation::kLanczos,
            "lanczos needs antialias: true");
    transforms_.emplace_back(resize);
  }

  void center_crop(const Datum& given) {
    Arguments(given, {"size"}).required("size", [&](const Datum& value) {
      // No size at all stands for the largest square.
      const std::vector<int> sides =
          value.to_string() == "square" ? std::vector{0} : one_or_two_sides(value);
      transforms_.emplace_back(CenterCropTransform{{sides.front(), sides.back()}});
    });
  }

  void pad(const Datum& given) {
    const Arguments arguments(given, {"padding", "fill", "padding_mode"});
    PadTransform pad;
    arguments.required("padding", [&](const Datum& value) {
      const std::vector<int> sides = lengths(value, -kMaxStepSide);
      const size_t count = sides.size();
      require(count == 1 || count == 2 || count == 4,
              "expected one number, [left and right, top and bottom] or [left, top, right, bottom]",
              ", got ", quote(value.to_string(), 80));
      pad = {sides[0], sides[1 % count], sides[2 % count], sides[3 % count]};
    });
    arguments.optional("padding_mode", [&](const Datum& value) {
      pad.mode = static_cast<PaddingMode>(
          position("mode", value.as_string(), {"constant", "edge", "reflect", "symmetric"}));
    });
    arguments.optional("fill", [&](const Datum& value) {
      if (value.is_null()) return;
      pad.fill = dtype_ == DType::kU8 ? channels(value, 0, 255) : channels(value);
      if (items(value).size() > 1) {
        require(pad.mode == PaddingMode::kConstant, "a colour needs padding_mode: constant");
        one_channel_ = false;
      }
    });
    if (dtype_ == DType::kU8) {
      for (float& value : pad.fill) value = std::floor(value);
    }
    transforms_.emplace_back(pad);
  }

  // One channel is carried as three equal ones, which is what broadcasting makes of it later.
  void grayscale(const Datum& given) {
    int64_t outputs = 1;
    Arguments(given, {"num_output_channels"})
        .optional("num_output_channels", [&](const Datum& value) {
          outputs = value.as_int(1, 3);
          require(outputs != 2, "expected 1 or 3, got 2");
        });
    // Luma's weights sum to 0.9999, so taking it twice would darken what torchvision leaves alone.
    if (!one_channel_) transforms_.emplace_back(Grayscale{});
    one_channel_ = outputs == 1;
  }

  void to_dtype(const Datum& given) {
    const Arguments arguments(given, {"dtype", "scale"});
    ToDtypeTransform convert;
    arguments.optional("dtype", [&](const Datum& value) {
      std::string_view name = value.as_string();
      if (name.starts_with("torch.")) name.remove_prefix(6);
      convert.dtype = position("dtype", name, {"float32", "uint8"}) == 0 ? DType::kF32 : DType::kU8;
    });
    arguments.optional("scale", [&](const Datum& value) { convert.scale = value.as_bool(); });
    if (convert.dtype != dtype_) transforms_.emplace_back(convert);
    dtype_ = convert.dtype;
  }

  void normalize(const Datum& given) {
    const Arguments arguments(given, {"mean", "std", "inplace"});
    Normalize normalize;
    const auto read = [&](const Datum& value) {
      one_channel_ = one_channel_ && items(value).size() == 1;
      return channels(value);
    };
    arguments.required("mean", [&](const Datum& value) { normalize.mean = read(value); });
    arguments.required("std", [&](const Datum& value) {
      normalize.deviation = read(value);
      for (const float deviation : normalize.deviation) require(deviation != 0, "cannot be 0");
    });
    arguments.optional("inplace", [](const Datum& value) { value.as_bool(); });
    require(dtype_ == DType::kF32,
            "the image is still uint8; put {to_dtype: {dtype: float32, scale: true}} before this");
    transforms_.emplace_back(normalize);
  }

  void to_image(const Datum& given) { const Arguments none(given, {}); }

  std::vector<Transform> transforms_;
  DType dtype_ = DType::kU8;
  bool one_channel_ = false;
};

}  // namespace

Resize parse_filter(std::string_view name) {
  std::vector<std::string> names = interpolation_names();
  const size_t own = names.size();
  names.insert(names.end(), {"opencv-linear", "opencv-cubic", "pillow-bilinear", "pillow-bicubic"});
  const size_t index = position("interpolation", name, names);
  if (index < own) return {static_cast<Interpolation>(index), true};
  const bool is_pillows = name.starts_with("pillow");
  return {name.ends_with("linear") ? Interpolation::kBilinear : Interpolation::kBicubic, is_pillows,
          is_pillows ? ByteArithmetic::kPillow : ByteArithmetic::kOpenCv};
}

std::vector<Transform> parse_transforms(const Datum& steps) {
  if (steps.is_null()) return {};
  constexpr std::string_view kExample = "{resize: {size: {width: 640, height: 480}}}";
  require(steps.is_list(), "transforms: expected a list of steps, such as [", kExample, "], got ",
          quote(steps.to_string(), 80));
  require(steps.as_list().size() <= kMaxSteps, "transforms: at most ", kMaxSteps, " steps");
  Parser parser;
  int number = 0;
  for (const Datum& step : steps.as_list()) {
    with_context(cat("transforms, step ", ++number), [&] {
      if (step.kind() == Datum::Kind::kString) return parser.add(step.as_string(), {});
      require(step.is_map() && step.keys().size() == 1,
              "expected one name with its arguments, such as ", kExample, ", got ",
              quote(step.to_string(), 80));
      parser.add(step.keys()[0], *step.find(step.keys()[0]));
    });
  }
  return parser.take();
}

}  // namespace boxcar
