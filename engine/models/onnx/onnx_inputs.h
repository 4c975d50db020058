#pragma once

#include "engine/formats/onnx/onnx_model.h"
#include "engine/models/graph_driver.h"
#include "engine/models/settings/settings_reader.h"
#include "engine/runtime/executor.h"

namespace boxcar {

/// What an ONNX detector's inputs are for, and how to fill them.
class OnnxInputs {
 public:
  /// Fails unless it can tell what each input is.
  OnnxInputs(const std::vector<Port>& ports, SettingsReader& settings);

  /// The size that the file fixes, if it does.
  std::optional<Size> fixed_size() const;
  /// The batch size that the file fixes, or kAny.
  int64_t fixed_batch() const { return batch_; }
  bool takes_bytes() const { return ports_[image_].dtype == DType::kU8; }
  int channels() const { return channels_; }
  size_t image_index() const { return image_; }

  Types types(int64_t batch, Size size) const;

  /// Puts nodes before the graph's images, so that it takes them as preprocessing makes them: in
  /// floats, with three channels, which come first if there is a batch axis. From then on, this
  /// describes that graph.
  void adapt(Graph& graph, bool bgr);

  /// After adapt(), one for each input. `sizes` has each image's before padding.
  std::vector<WriteInput> writers(const Detector::FillImage& fill, const std::vector<Size>& sizes,
                                  Size padded) const;

 private:
  enum class Role { kImage, kFourthChannel, kMask, kMaskRows, kMaskColumns, kSizes, kScales };

  /// So that a device is sent a row and a column, and not the whole mask.
  void make_mask_from_edges(Graph& graph, size_t input);
  /// The fourth channel becomes an input of its own, which is filled as a grey image.
  void split_off_fourth_channel(Graph& graph, size_t input);
  void insert_after(Graph& graph, size_t input, ValueId value, Role role);
  Shape image_shape(int64_t batch, Size size) const;
  TensorView as_images(const TensorView& input) const;

  std::vector<Port> ports_;
  std::vector<Role> roles_;
  size_t image_ = 0;
  bool has_batch_axis_ = true;
  bool channels_last_ = false;
  int channels_ = 3;
  int64_t batch_ = 1;
  int64_t height_ = kAny;
  int64_t width_ = kAny;
};

}  // namespace boxcar
