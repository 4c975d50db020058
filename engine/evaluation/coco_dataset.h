#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/input/input_spec.h"

namespace boxcar {

/// x, y, width, height.
using CocoBox = std::array<double, 4>;

/// pycocotools takes either.
using CocoId = std::variant<int64_t, std::string>;

/// A COCO annotations file, or what labels in another format amount to.
struct CocoDataset {
  struct Category {
    /// Its id, if that is a number or the text of one.
    std::optional<int64_t> number() const;

    CocoId id;
    std::string name;
  };
  struct Object {
    size_t category = 0;  ///< An index into `categories`.
    CocoBox box{};
    double area = 0;  ///< Its outline's, where the file gives one; otherwise its box's.
    bool crowd = false;
    // Its mask is one of these two.
    std::vector<std::vector<double>> polygons;
    std::vector<uint32_t> run_lengths;
    std::vector<double> keypoints;  ///< x, y and visibility of each. May be empty.
    bool has_labelled_keypoints = false;
  };
  struct Photo {
    CocoId id;
    std::string file_name;  ///< With '/' between folders, whichever the file has.
    Size size;              ///< Zero until the photo is read, where its labels do not say.
    std::vector<Object> objects;
    bool in_shares = false;  ///< Its objects are yet to be scaled by that size.
  };

  std::vector<Category> categories;  ///< In order of id.
  std::vector<Photo> photos;         ///< In order of id.
  size_t keypoints = 0;              ///< How many an object has, if it has any.
  // Why masks, or keypoints, cannot be scored. Boxes still can.
  std::string mask_fault;
  std::string keypoint_fault;
};

/// An error names the record and the field.
CocoDataset parse_coco_dataset(std::string_view text);

}  // namespace boxcar
