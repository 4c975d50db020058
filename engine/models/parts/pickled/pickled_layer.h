#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/datum.h"
#include "engine/formats/pytorch/torch_file.h"

namespace boxcar {

/// A module of a whole pickled model, to be compared with the one that the builder will make. Each
/// `expect` fails with the module's name and the difference. An attribute that the pickle lacks
/// passes, since older releases had it in their code.
class PickledLayer {
 public:
  using Names = std::initializer_list<std::string_view>;

  /// `framework` is for messages. All that is given must outlive it.
  PickledLayer(const Pickled& model, TorchFile& file, std::string_view framework)
      : object_(&model), file_(&file), framework_(framework) {}

  /// A child, without any DataParallel or torch.compile around it. It need not exist.
  PickledLayer operator[](std::string_view name) const;
  /// An attribute that is an object but no module.
  PickledLayer member(std::string_view name) const;
  std::vector<PickledLayer> children() const;
  /// The children that do something in inference: not Identity, nor any dropout.
  std::vector<PickledLayer> steps() const;

  bool exists() const { return !object_->is_none(); }
  bool is_idle() const;
  /// Whether it is one of the frameworks' own classes of these names.
  bool is(Names classes) const;
  const Pickled& object() const { return *object_; }
  const std::string& path() const { return path_; }
  std::string_view name() const { return last_part(path_); }
  Datum attribute(std::string_view name) const;
  /// Of a convolution.
  Shape weight_shape() const;

  /// It must also have no hook, and no method in place of its class's.
  void expect(Names classes) const;
  /// For a number, a flag, or a tuple of equal ones.
  void expect_value(std::string_view name, double expected) const;
  /// It is a container that runs just these children, in this order.
  void expect_steps(const std::vector<std::string>& names) const;
  /// Padded so that a stride of 1 keeps the size.
  void expect_conv(int stride = 1, int dilation = 1) const;
  void expect_batch_norm() const;
  /// torchvision's Conv2dNormActivation, whose norm is optional. `activation` may be empty.
  void expect_conv_norm(std::string_view activation, int stride = 1, int dilation = 1) const;

  [[noreturn]] void refuse(const std::string& difference) const;

 private:
  PickledLayer at(const Pickled& object, std::string_view name) const;

  const Pickled* object_;
  TorchFile* file_;
  std::string_view framework_;
  std::string path_;
};

}  // namespace boxcar
