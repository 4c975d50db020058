#pragma once

#include <map>
#include <optional>
#include <string>

#include "inference/inference.pb.h"
#include "server/http/http_message.h"
#include "server/pipeline/model.h"

// The bodies of /infer: JSON, which with Triton's extension the tensors' bytes follow.

namespace boxcar {

inline constexpr size_t kMaxInferJsonBytes = size_t{16} << 20U;

/// Which outputs the client wants as bytes.
struct BinaryOutputs {
  bool has(const std::string& name) const {
    return by_name.contains(name) ? by_name.at(name) : by_default;
  }

  bool by_default = false;
  std::map<std::string, bool> by_name;
};

struct InferBody {
  inference::ModelInferRequest message;  ///< With every input raw, and no model named.
  BinaryOutputs binary;
};

/// `json_bytes` is the header Inference-Header-Content-Length. 0 means one bare tensor.
InferBody read_infer_body(std::string body, std::optional<size_t> json_bytes, const Model& model);

HttpResponse write_infer_body(const inference::ModelInferResponse& response,
                              const BinaryOutputs& binary);

}  // namespace boxcar
