// coco_metrics_probe ANNOTATIONS.json [DETECTIONS.txt bbox|segm|keypoints]
//
// Prints COCO's figures. Each line of the detections holds a photo's index, a category's index, x,
// y, width, height and a score, and then a mask's counts or the keypoints' numbers. Without
// detections, it prints a line for each object, with the ends of the spans that its polygons fill.

#include <fstream>
#include <iomanip>
#include <iostream>

#include "engine/evaluation/coco_metrics.h"
#include "engine/formats/input_file.h"
#include "engine/masks/region.h"

namespace boxcar {
namespace {

void print_regions(const CocoDataset& dataset) {
  for (const CocoDataset::Photo& photo : dataset.photos) {
    for (const CocoDataset::Object& object : photo.objects) {
      for (const PixelSpan& span : region_of_polygons(object.polygons, photo.size)) {
        std::cout << span.begin << ' ' << span.end << ' ';
      }
      std::cout << '\n';
    }
  }
}

void print_figures(const CocoDataset& dataset, const char* path, const std::string& kind) {
  const CocoTask task = kind == "bbox"   ? CocoTask::kBoxes
                        : kind == "segm" ? CocoTask::kMasks
                                         : CocoTask::kKeypoints;
  std::vector<std::vector<CocoDetection>> detections(dataset.photos.size());
  std::ifstream lines(path);
  size_t photo = 0;
  CocoDetection found{.keypoints = Keypoints(task == CocoTask::kKeypoints ? dataset.keypoints : 0)};
  while (lines >> photo >> found.category >> found.box[0] >> found.box[1] >> found.box[2] >>
         found.box[3] >> found.score) {
    found.mask.size = dataset.photos.at(photo).size;
    if (task == CocoTask::kMasks) lines >> found.mask.counts;
    for (auto& [x, y, score] : found.keypoints) lines >> x >> y >> score;
    detections.at(photo).push_back(found);
  }
  CocoScorer scorer(task, dataset.categories.size(), usual_keypoint_sigmas(found.keypoints.size()));
  for (size_t i = 0; i < detections.size(); ++i) scorer.add(dataset.photos[i], detections[i]);
  for (const auto& figure : scorer.finish().figures) {
    std::cout << std::setprecision(17) << figure.value << '\n';
  }
}

}  // namespace
}  // namespace boxcar

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 4) return 2;
  const boxcar::CocoDataset dataset =
      boxcar::parse_coco_dataset(boxcar::read_text_file(argv[1], size_t{1} << 30U));
  if (argc == 2) boxcar::print_regions(dataset);
  if (argc == 4) boxcar::print_figures(dataset, argv[2], argv[3]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
