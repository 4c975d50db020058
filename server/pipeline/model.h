#pragma once

#include <memory>
#include <string>

#include "engine/models/detector.h"
#include "preprocessing/device/device.h"
#include "preprocessing/recipe/recipe_maker.h"

namespace boxcar {

/// A detector with its name and its preprocessing. Immutable and thread-safe.
struct Model {
  /// Fails on a wrong preprocessing setting.
  Model(std::string name, std::unique_ptr<const Detector> detector,
        std::shared_ptr<const Device> device)
      : name(std::move(name)),
        device(std::move(device)),
        detector(std::move(detector)),
        recipes(info().input) {}

  const DetectorInfo& info() const { return detector->info(); }

  std::string name;
  std::shared_ptr<const Device> device;
  std::unique_ptr<const Detector> detector;
  RecipeMaker recipes;
};

/// A request keeps its model alive through one of these.
using ModelHandle = std::shared_ptr<const Model>;

}  // namespace boxcar
