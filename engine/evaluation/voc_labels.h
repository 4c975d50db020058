#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/evaluation/coco_dataset.h"
#include "engine/models/detections.h"

// Pascal VOC's labels: an XML file for each photo, with boxes in pixels.

namespace boxcar {

struct VocFile {
  struct Object {
    std::string name;
    CocoBox box{};  ///< The upright one around it, if it is rotated.
    bool difficult = false;
  };

  std::string file_name;  ///< Without its folders. Often stale, since files get renamed.
  Size size;              ///< Zero if the file does not say.
  std::vector<Object> objects;
};

/// An error names the object and the element.
VocFile parse_voc(std::string_view text);

/// The file that LabelImg would save for these boxes, in whole pixels.
std::string voc_text(const std::string& folder, const std::string& file_name, Size size,
                     const Detections& found);

}  // namespace boxcar
