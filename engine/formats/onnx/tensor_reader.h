#pragma once

#include <onnx/onnx_pb.h>

#include "engine/formats/onnx/onnx_file.h"

namespace boxcar {

/// Reads one model's tensors, from their messages or from external data.
class TensorReader {
 public:
  explicit TensorReader(const FindData& find_data) : find_data_(find_data) {}

  /// Frees the message's bytes, so that loading never holds all the weights twice.
  Tensor read(onnx::TensorProto& proto, DType dtype);
  /// The bytes of a tensor that is stored outside the model.
  std::string read_external(const onnx::TensorProto& proto, uint64_t bytes);

 private:
  struct DataFile {
    std::unique_ptr<InputFile> file;
    uint64_t taken = 0;
  };

  const FindData& find_data_;
  std::map<std::filesystem::path, DataFile> files_;
};

}  // namespace boxcar
