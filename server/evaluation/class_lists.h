#pragma once

#include <filesystem>
#include <set>

#include "server/evaluation/data_yaml.h"

namespace boxcar {

inline constexpr const char* kClassesTxt = "classes.txt";
inline constexpr const char* kDataYaml = "data.yaml";

/// Whether a labelling tool gives this name to its list of classes.
bool is_class_list(const std::filesystem::path& file);

/// The classes of the YOLO labels in `folders`, which are all within `top`. Each has the nearest
/// list, in itself or above it, up to `levels` above `top`. Fails if two lists disagree.
YoloClasses find_classes(const std::set<std::filesystem::path>& folders,
                         const std::filesystem::path& top, int levels);

/// Where tools keep the list: labels/val and valid/labels are both two levels below it.
inline constexpr int kLevelsToClassList = 2;

}  // namespace boxcar
