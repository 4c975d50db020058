#pragma once

#include <string>
#include <vector>

#include "inference/inference.pb.h"
#include "server/pipeline/model.h"

namespace boxcar {

struct WirePort {
  std::string name;
  std::string datatype;
  Shape shape;
};

struct WireOutput {
  WirePort port;  ///< With its actual shape.
  std::string raw;
};

/// How one kind of model's requests and replies are the protocol's tensors. Thread-safe.
class InferFormat {
 public:
  virtual ~InferFormat() = default;

  virtual std::vector<WirePort> inputs(const Model& model) const = 0;
  virtual std::vector<WirePort> outputs(const Model& model) const = 0;
  /// Those of a request, beyond the ones that any model takes.
  virtual std::vector<std::string> parameter_names() const = 0;

  /// The pipeline's requests for a message, which loses its data: one for each image, or one of
  /// tensors. Each starts as a copy of `common`, whose model is pinned.
  virtual std::vector<Request> read(inference::ModelInferRequest& message, const Request& common,
                                    int most_images) const = 0;
  /// The output at `index` in outputs(), from those requests' replies, none of which has failed.
  virtual WireOutput write(const Model& model, size_t index,
                           const std::vector<Reply>& replies) const = 0;
};

const InferFormat& image_format();
const InferFormat& tensor_format();

inline const InferFormat& format_of(const Model& model) {
  return model.signature().takes_images ? image_format() : tensor_format();
}

}  // namespace boxcar
