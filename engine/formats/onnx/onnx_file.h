#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "engine/formats/input_file.h"
#include "engine/formats/onnx/onnx_model.h"

// An ONNX file as plain data, so that only its reader needs protobuf. Nothing here is trusted yet.

namespace boxcar {

struct OnnxGraph;

/// One number is a list of one.
struct OnnxAttribute {
  Shape integers;
  std::vector<float> reals;
  std::string text;
  Tensor tensor;
  std::shared_ptr<const OnnxGraph> graph;
};

struct OnnxNode {
  std::string name;
  std::string type;  ///< After its domain, unless that is ONNX's own.
  /// One that is left out has an empty name.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, OnnxAttribute, std::less<>> attributes;
};

struct OnnxGraph {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  NamedTensors initializers;
  std::vector<OnnxNode> nodes;
};

struct OnnxFile {
  OnnxGraph graph;
  int64_t opset = 0;
  std::map<std::string, std::string> metadata;
  /// Kinds of tensor that it has and Boxcar lacks. Those are read as empty.
  std::set<std::string> unsupported;
};

/// Gives the path of an external data file from the name that the model has for it, or fails.
using FindData = std::function<std::filesystem::path(const std::string& location)>;

/// The whole file, or so many `bytes` of it from `start` on.
OnnxFile read_onnx_file(const InputFile& file, const FindData& find_data, uint64_t start = 0,
                        std::optional<uint64_t> bytes = {});

/// A model without its floating-point constants, and those. Put among the initializers of the
/// first, they make the model again.
struct OnnxParts {
  std::string graph;
  NamedTensors floats;
};
OnnxParts take_onnx_apart(const OnnxSource& source);

/// Of a TensorProto.DataType. Half precision is widened to f32. Fails with kUnsupported.
DType onnx_dtype(int64_t code);
/// The same for a constant, which may also be int8, and is then widened to i32.
DType constant_dtype(int64_t code);

}  // namespace boxcar
