#include "engine/models/settings/coco_labels.h"

namespace boxcar {

const std::vector<std::string>& coco_labels() {
  // clang-format off
  static const std::vector<std::string> labels = {
      "__background__", "person", "bicycle", "car", "motorcycle", "airplane", "bus",
      "train", "truck", "boat", "traffic light", "fire hydrant", "N/A", "stop sign",
      "parking meter", "bench", "bird", "cat", "dog", "horse", "sheep",
      "cow", "elephant", "bear", "zebra", "giraffe", "N/A", "backpack",
      "umbrella", "N/A", "N/A", "handbag", "tie", "suitcase", "frisbee",
      "skis", "snowboard", "sports ball", "kite", "baseball bat", "baseball glove", "skateboard",
      "surfboard", "tennis racket", "bottle", "N/A", "wine glass", "cup", "fork",
      "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange",
      "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair",
      "couch", "potted plant", "bed", "N/A", "dining table", "N/A", "N/A",
      "toilet", "N/A", "tv", "laptop", "mouse", "remote", "keyboard",
      "cell phone", "microwave", "oven", "toaster", "sink", "refrigerator", "N/A",
      "book", "clock", "vase", "scissors", "teddy bear", "hair drier", "toothbrush",
  };
  // clang-format on
  return labels;
}

const std::vector<std::string>& contiguous_coco_labels() {
  static const std::vector<std::string> labels = [] {
    std::vector<std::string> classes(coco_labels().begin() + 1, coco_labels().end());
    std::erase(classes, "N/A");
    return classes;
  }();
  return labels;
}

void name_coco_keypoints(DetailSpec& details) {
  // clang-format off
  details.keypoint_names = {
      "nose", "left_eye", "right_eye", "left_ear", "right_ear", "left_shoulder", "right_shoulder",
      "left_elbow", "right_elbow", "left_wrist", "right_wrist", "left_hip", "right_hip",
      "left_knee", "right_knee", "left_ankle", "right_ankle"};
  details.skeleton = {
      {15, 13}, {13, 11}, {16, 14}, {14, 12}, {11, 12}, {5, 11}, {6, 12}, {5, 6}, {5, 7}, {6, 8},
      {7, 9}, {8, 10}, {1, 2}, {0, 1}, {0, 2}, {1, 3}, {2, 4}, {3, 5}, {4, 6}};
  // clang-format on
}

}  // namespace boxcar
