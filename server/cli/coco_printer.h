#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/pipeline/request.h"

namespace boxcar {

/// Prints COCO's results format, one list for all images, as the replies come.
class CocoPrinter {
 public:
  /// `files` must outlive it. `labels` are the model's.
  CocoPrinter(const std::vector<std::string>& files, const std::vector<std::string>& labels);

  void add(size_t index, const Reply& reply);
  void end() const;

 private:
  const std::vector<std::string>& files_;
  std::vector<int64_t> ids_;
  std::vector<size_t> categories_;
  bool begun_ = false;
};

}  // namespace boxcar
