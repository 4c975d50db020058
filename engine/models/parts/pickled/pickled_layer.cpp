#include "engine/models/parts/pickled/pickled_layer.h"

#include <algorithm>
#include <cmath>

#include "engine/base/error.h"
#include "engine/formats/pytorch/modules.h"
#include "engine/formats/pytorch/pickled_datum.h"
#include "engine/formats/pytorch/pickled_tensor.h"

namespace boxcar {
namespace {

bool is_among(std::string_view name, PickledLayer::Names names) {
  return std::ranges::find(names, name) != names.end();
}

bool is_from_a_framework(std::string_view path) {
  return is_among(path.substr(0, path.find('.')), {"torch", "torchvision", "transformers", "timm"});
}

bool equals(const Datum& value, double expected) {
  if (value.is_list()) {
    return std::ranges::all_of(value.as_list(),
                               [&](const Datum& item) { return equals(item, expected); });
  }
  if (value.kind() == Datum::Kind::kBool) return value.as_bool() == (expected != 0);
  return value.is_number() && std::abs(value.as_number() - expected) <= 1e-6 * std::abs(expected);
}

}  // namespace

PickledLayer PickledLayer::at(const Pickled& object, std::string_view name) const {
  PickledLayer layer(object, *file_, framework_);
  layer.path_ = path_.empty() ? std::string(name) : cat(path_, '.', name);
  // This ends, because finding the model has walked its modules to a bounded depth.
  while (is_module(*layer.object_) &&
         layer.is({"DataParallel", "DistributedDataParallel", "OptimizedModule"})) {
    layer.object_ = &layer.object_->attribute("_modules").value(0);
  }
  return layer;
}

PickledLayer PickledLayer::operator[](std::string_view name) const {
  const Pickled& child = object_->attribute("_modules")[name];
  static const Pickled none;
  return at(is_module(child) ? child : none, name);
}

PickledLayer PickledLayer::member(std::string_view name) const {
  PickledLayer layer(object_->attribute(name), *file_, framework_);
  layer.path_ = cat(path_, '.', name);
  return layer;
}

std::vector<PickledLayer> PickledLayer::children() const {
  const Pickled& modules = object_->attribute("_modules");
  std::vector<PickledLayer> all;
  for (size_t i = 0; i < modules.entries(); ++i) {
    if (is_module(modules.value(i))) all.push_back(at(modules.value(i), modules.key(i).text));
  }
  return all;
}

std::vector<PickledLayer> PickledLayer::steps() const {
  std::vector<PickledLayer> all = children();
  std::erase_if(all, [](const PickledLayer& child) { return child.is_idle(); });
  return all;
}

bool PickledLayer::is_idle() const {
  return !exists() ||
         is({"Identity", "Dropout", "Dropout2d", "DropPath", "DropBlock2d", "StochasticDepth"});
}

bool PickledLayer::is(Names classes) const {
  return is_from_a_framework(object_->class_path()) && is_among(object_->class_name(), classes);
}

Datum PickledLayer::attribute(std::string_view name) const {
  return with_context(cat("the pickled model's ", quote(cat(path_, '.', name))),
                      [&] { return to_datum(object_->attribute(name), *file_); });
}

Shape PickledLayer::weight_shape() const {
  const Pickled& weight = object_->attribute("_parameters")["weight"];
  if (!is_tensor(weight)) refuse("it has no weight");
  Shape shape = describe_tensor(weight).stored.shape;
  if (shape.size() != 4) refuse("its weight is not that of a Conv2d");
  return shape;
}

void PickledLayer::expect(Names classes) const {
  if (!is(classes)) {
    refuse(cat("it is ", exists() ? "a " + quote(object_->class_path()) : "missing",
               ", where Boxcar has ", *classes.begin()));
  }
  if (const std::string code = attached_code(*object_); !code.empty()) refuse(code);
}

void PickledLayer::expect_value(std::string_view name, double expected) const {
  const Datum value = attribute(name);
  if (value.is_null() || equals(value, expected)) return;
  refuse(cat("its ", name, " is ", quote(value.to_string()), ", where Boxcar has ", expected));
}

void PickledLayer::expect_steps(const std::vector<std::string>& names) const {
  const std::vector<PickledLayer> found = steps();
  for (size_t i = 0; i < found.size(); ++i) {
    if (i < names.size() && found[i].name() == names[i]) continue;
    found[i].refuse(cat("it is a ", quote(found[i].object_->class_path()), ", where Boxcar has ",
                        i < names.size() ? quote(names[i]) : "nothing"));
  }
  if (found.size() < names.size()) refuse("it lacks " + quote(names[found.size()]));
}

void PickledLayer::expect_conv(int stride, int dilation) const {
  expect({"Conv2d"});
  expect_value("stride", stride);
  const int64_t side = weight_shape()[2];
  const int64_t reach = side / 2;
  const std::string& padding = object_->attribute("padding").text;
  if (!(padding == "same" && side % 2 == 1) && !(padding == "valid" && side == 1)) {
    expect_value("padding", static_cast<double>(reach) * dilation);
  }
  if (side == 1) return;
  expect_value("dilation", dilation);
  const Pickled& mode = object_->attribute("padding_mode");
  if (mode.is_string() && mode.text != "zeros") {
    refuse(cat("its padding_mode is ", quote(mode.text), ", where Boxcar has 'zeros'"));
  }
}

void PickledLayer::expect_batch_norm() const {
  expect({"BatchNorm2d", "SyncBatchNorm", "FrozenBatchNorm2d", "DetrFrozenBatchNorm2d"});
}

void PickledLayer::expect_conv_norm(std::string_view activation, int stride, int dilation) const {
  expect({"Conv2dNormActivation", "ConvNormActivation", "ConvBNActivation", "Sequential"});
  const std::vector<PickledLayer> found = steps();
  if (found.empty()) refuse("it is empty");
  size_t next = 0;
  found[next++].expect_conv(stride, dilation);
  if (next < found.size() && found[next].object_->attribute("_buffers").entries() > 0) {
    found[next++].expect_batch_norm();
  }
  if (!activation.empty()) {
    if (next == found.size()) refuse(cat("it lacks its ", activation));
    found[next++].expect({activation});
  }
  if (next < found.size()) found[next].expect({"nothing"});
}

void PickledLayer::refuse(const std::string& difference) const {
  const bool own_class = exists() && !is_from_a_framework(object_->class_path());
  fail(Code::kUnsupported, "the pickled model", path_.empty() ? "" : "'s " + quote(path_),
       " differs from ", framework_, ": ", difference,
       own_class ? ". A pickle holds no code. If that class computes what the stock one does, call "
                   "boxcar.save(model, folder) in Python, which checks that; if not, export the "
                   "model to ONNX"
       : path_.starts_with("backbone")
           ? "; call boxcar.save(model, folder) in Python, which exports such a backbone"
           : "; export the model to ONNX (docs/onnx.md)");
}

}  // namespace boxcar
