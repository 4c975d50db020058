// Runs one Tracker over detections that are given as text, for tests and benchmarks in Python.
//
//   track_probe THRESHOLD < frames
//
// A line in is a frame: its seconds, and then x1 y1 x2 y2 score label for each box. A line out has
// ROW:ID for each box that is kept, with an id of 0 for none.

#include <iostream>
#include <sstream>
#include <string>

#include "server/tracking/tracker.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: track_probe THRESHOLD < frames\n";
    return 2;
  }
  const float threshold = std::stof(argv[1]);
  boxcar::Tracker tracker;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    double seconds = 0;
    words >> seconds;
    boxcar::Detections found;
    boxcar::Corners box{};
    float score = 0;
    int32_t label = 0;
    while (words >> box[0] >> box[1] >> box[2] >> box[3] >> score >> label) {
      found.labels.push_back(std::to_string(found.size()));  // It follows its row.
      found.boxes.push_back(box);
      found.scores.push_back(score);
      found.label_ids.push_back(label);
    }
    tracker.update(seconds, threshold, found);
    for (size_t row = 0; row < found.size(); ++row) {
      std::cout << found.labels[row] << ':' << found.track_ids[row].value_or(0) << ' ';
    }
    std::cout << '\n';
  }
}
