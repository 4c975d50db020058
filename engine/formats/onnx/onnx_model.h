#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/graph/graph.h"

namespace boxcar {

/// A graph's input or output, as its file declares it.
struct Port {
  std::string name;
  DType dtype = DType::kF32;
  std::optional<Shape> shape;  ///< With kAny for an axis that varies.
};

/// Such as "'images' f32[*, 3, 640, 640]".
std::string to_string(const Port& port);
std::string to_string(const std::vector<Port>& ports);

/// The files that a graph was read from.
struct OnnxSource {
  std::filesystem::path path;
  std::map<std::string, std::filesystem::path> data_files;  ///< By the names that it has for them.
};

/// An imported graph, of which only the constants have types yet.
struct OnnxModel {
  /// Checks these against what the file declares, and makes them the graph's example.
  void set_example(const Types& example);

  Graph graph;
  OnnxSource source;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, std::string> metadata;
  int64_t opset = 0;
  int64_t parameters = 0;
  /// It keeps a DynamicQuantizeLinear, whose range is that of all the images in a batch.
  bool rounds_by_batch = false;

  /// Whether the files say which framework made it, so that its usual settings are no guess.
  bool defaults_are_found = false;
  std::optional<int64_t> classes;
  int stride = 32;  ///< What a letterbox's sides have to be multiples of.
};

}  // namespace boxcar
