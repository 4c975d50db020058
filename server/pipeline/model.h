#pragma once

#include <memory>
#include <string>

#include "engine/models/detector.h"
#include "preprocessing/recipe/recipe_maker.h"

namespace boxcar {

/// A detector with its name and its preprocessing. Immutable and thread-safe.
struct Model {
  /// Fails on a wrong preprocessing setting.
  Model(std::string name, std::unique_ptr<const Detector> detector)
      : name(std::move(name)), detector(std::move(detector)), recipes(info().input) {}

  const DetectorInfo& info() const { return detector->info(); }

  std::string name;
  std::unique_ptr<const Detector> detector;
  RecipeMaker recipes;
  std::string device = "cpu";
  std::string precision = "f32";
};

/// A request keeps its model alive through one of these.
using ModelHandle = std::shared_ptr<const Model>;

}  // namespace boxcar
