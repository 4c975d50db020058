#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "engine/models/parts/layers.h"

namespace boxcar::yolo {

/// What a class is called here: "Conv" for one of YOLO's blocks or heads, "v5.Detect" for a head of
/// the older YOLOv5, "nn.Conv2d", or "resnet.BasicBlock". Empty for a class from anywhere else,
/// whose name says nothing of its code.
std::string stock_name(std::string_view class_path);

/// One module of the pickled model. It notes which of its submodules were asked for.
class Module {
 public:
  /// The root of the setting `modules`, which lists each module before those inside it, as a
  /// mapping of its `name`, its `class` and its attributes. Both arguments must outlive it.
  static Module root(Layers& nn, const Datum& modules);

  const std::string& name() const { return name_; }
  /// As stock_name() gives it.
  const std::string& kind() const { return kind_; }
  const std::string& class_path() const { return record_.find("class")->as_string(); }
  [[noreturn]] void refuse(std::string_view cause) const;
  [[noreturn]] void refuse_class() const;

  bool has(std::string_view child) const;
  Module& operator[](std::string_view child);
  std::vector<Module*> children();
  /// For the submodules whose names start so, which take no part in a prediction.
  void ignore(std::string_view start);
  /// Fails on a submodule that was neither asked for nor ignored.
  void refuse_unused() const;

  /// Null if it is missing or None.
  const Datum* find(std::string_view attribute) const;
  const Datum& attribute(std::string_view attribute) const;
  bool flag(std::string_view attribute) const;
  int integer(std::string_view attribute, int least = 1, int most = kLongestSide) const;
  /// For the rows and the columns, from one number or two.
  std::array<int, 2> pair(std::string_view attribute, int least = 1) const;
  float number(std::string_view attribute) const;

  bool has_weight(std::string_view weight) const;
  Tensor take(std::string_view weight, int rank);
  ValueId parameter(std::string_view weight, int rank);

  /// Adds what its forward() does to the graph.
  ValueId operator()(ValueId x);

  // Nodes under the module's name.
  ValueId node(Op op, ValueIds inputs);
  ValueId list(const Shape& values);
  ValueId floats(const Shape& shape, const std::vector<float>& values);
  ValueId sum(ValueId a, ValueId b) { return node(Add{.same_shape = true}, {a, b}); }
  ValueId concat(ValueIds maps) { return node(Concat{1}, std::move(maps)); }
  ValueId slice(ValueId x, int64_t axis, int64_t first, int64_t end);
  ValueId reshape(ValueId x, const Shape& shape) { return node(Reshape{}, {x, list(shape)}); }
  /// From a map to [N, h * w, C].
  ValueId to_tokens(ValueId map);
  /// From the cells of `like`, in order and each with its channels last, to a map of that shape.
  ValueId to_map(ValueId tokens, ValueId like);
  int64_t channels(ValueId map) const;

  Layers& nn;

 private:
  Module(Layers& nn, const std::vector<Datum>& records, size_t& next, int depth);
  std::string inner_name(std::string_view child) const;

  const Datum& record_;
  std::string name_;
  std::string kind_;
  std::vector<Module> children_;
  bool asked_for_ = false;
  bool ignored_ = false;
};

/// A class, and what its forward() does.
struct Forward {
  std::string_view kind;
  ValueId (*add)(Module& self, ValueId x);
};

const std::vector<Forward>& torch_layers();
const std::vector<Forward>& convolution_blocks();
const std::vector<Forward>& composite_blocks();
const std::vector<Forward>& attention_blocks();

/// nn.Upsample's nearest mode, by a whole factor.
ValueId enlarge(Module& owner, ValueId map, int factor);

}  // namespace boxcar::yolo
