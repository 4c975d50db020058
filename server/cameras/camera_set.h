#pragma once

#include "server/cameras/cameras.h"

namespace boxcar {

class CameraSet final : public Cameras {
 public:
  std::vector<CameraStatus> list() const override { return {}; }
  std::unique_ptr<CameraWatch> watch(std::string_view, const WatchOptions&,
                                     std::function<void()>) override {
    fail(Code::kNotFound, "the server has no cameras; start it with --camera NAME=URL");
  }
};

}  // namespace boxcar
