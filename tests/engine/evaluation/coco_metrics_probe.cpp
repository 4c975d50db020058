// coco_metrics_probe ANNOTATIONS.json DETECTIONS.txt
//
// Prints COCO's twelve figures. Each line of the detections holds a photo's index, a category's
// index, x, y, width, height and a score.

#include <fstream>
#include <iomanip>
#include <iostream>

#include "engine/evaluation/coco_metrics.h"
#include "engine/formats/input_file.h"

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const boxcar::CocoDataset dataset =
      boxcar::parse_coco_dataset(boxcar::read_text_file(argv[1], size_t{1} << 30U));
  std::vector<std::vector<boxcar::CocoDetection>> detections(dataset.photos.size());
  std::ifstream lines(argv[2]);
  size_t photo = 0;
  boxcar::CocoDetection found;
  while (lines >> photo >> found.category >> found.box[0] >> found.box[1] >> found.box[2] >>
         found.box[3] >> found.score) {
    detections.at(photo).push_back(found);
  }
  const boxcar::CocoMetrics metrics = boxcar::evaluate_coco(dataset, detections);
  for (const auto& figure : metrics.figures) {
    std::cout << std::setprecision(17) << figure.value << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
