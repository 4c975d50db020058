// The part of `make gpu-check` that runs on the GPU.
//
//   gpu_check name         says which GPU it is
//   gpu_check kernels      runs the shared cases
//   gpu_check PRECISION    runs one detector, for check.py

#include <chrono>
#include <iostream>
#include <sstream>

#include "engine/base/error.h"
#include "engine/models/detector.h"
#include "preprocessing/device/open_gpu.h"
#include "preprocessing/recipe/recipe_maker.h"
#include "tests/cases/variation.h"

namespace boxcar {
namespace {

int check_kernels() {
  const Cases cases = all_cases();
  int failures = 0;
  for (const Variation& variation : kVariations) {
    std::shared_ptr<const Device> gpu;
    try {
      gpu = open_gpu(0, variation.precision);
    } catch (const Error& error) {
      if (variation.precision != Precision::kBF16) throw;
      std::cout << variation.name << ": not run, since " << error.what() << '\n';
      continue;
    }
    size_t passed = 0;
    for (const Case& test : cases) {
      const std::string wrong = check_on_device(*gpu->backend, variation, test);
      if (wrong.empty()) {
        ++passed;
        continue;
      }
      ++failures;
      std::cout << "FAILED " << variation.name << ' ' << test.name() << ": " << wrong << '\n';
      require(gpu->failure().empty(), gpu->failure());
    }
    std::cout << variation.name << ": " << passed << " of " << cases.size() << " cases pass\n"
              << std::flush;
  }
  return failures > 0 ? 1 : 0;
}

/// Its kind, then its value, or the count of its items and those.
Datum read_datum(std::istream& words) {
  std::string kind;
  std::string value;
  words >> kind >> value;
  if (kind == "text") return Datum::string(value);
  if (kind == "number") return Datum::number(std::stod(value));
  std::vector<std::string> keys(std::stoul(value));
  std::vector<Datum> items;
  for (std::string& key : keys) {
    if (kind == "map") words >> key;
    items.push_back(read_datum(words));
  }
  return kind == "map" ? Datum::map(keys, items) : Datum::list(items);
}

/// A command is a line of words, and perhaps bytes after it. Its answer is a line with a count, and
/// as many floats.
class Session {
 public:
  explicit Session(Precision precision) : gpu_(open_gpu(0, precision)) {}

  std::vector<float> obey(const std::string& line) {
    std::istringstream words(line);
    std::string command;
    std::string name;
    words >> command;
    if (command == "weight" || command == "setting") words >> name;
    if (command == "setting") {
      settings_.set(name, read_datum(words), Source::kGiven);
      return {};
    }
    Shape numbers;
    for (int64_t number = 0; words >> number;) numbers.push_back(number);

    if (command == "weight") {
      const Tensor& weight = weights_[name] = Tensor(f32(numbers));
      read(weight.data, weight.type.bytes());
    } else if (command == "image") {
      const Size size{static_cast<int>(numbers.at(0)), static_cast<int>(numbers.at(1))};
      read(images_.emplace_back(size).data(), Image::bytes_for(size));
    } else {
      if (!detector_)
        detector_ = std::make_unique<Detector>(std::move(weights_), settings_, gpu_->backend,
                                               Detector::Options());
      return command == "prepare" ? prepare(images_.at(numbers.at(0))) : detect(numbers);
    }
    return {};
  }

 private:
  static void read(void* into, size_t bytes) {
    require(std::cin.read(static_cast<char*>(into), static_cast<std::streamsize>(bytes)).good(),
            "the input ends early");
  }

  Recipe recipe_for(const Image& image) const {
    return RecipeMaker(detector_->info().input).make(image.size());
  }

  std::vector<float> prepare(const Image& image) {
    const Recipe recipe = recipe_for(image);
    const TensorType type = f32({1, 3, recipe.padded.height, recipe.padded.width});
    const Buffer memory = gpu_->backend->allocate(type.bytes());
    const auto queue = arena_.open_queue(*gpu_->backend, 1);
    gpu_->prepare(recipe, image, *queue, {type, memory.data()});
    const Tensor input = queue->download({type, memory.data()});
    return {input.values<float>().begin(), input.values<float>().end()};
  }

  /// The seconds from pixels to boxes; then for each detection, its place in the batch, its box,
  /// its score and its label.
  std::vector<float> detect(const Shape& which) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<Recipe> recipes;
    DetectorBatch batch;
    for (const int64_t index : which) {
      const Recipe& recipe = recipes.emplace_back(recipe_for(images_.at(index)));
      batch.padded = recipe.padded;
      batch.images.push_back({recipe.size, detector_->info().score_threshold});
    }
    const auto fill = [&](size_t n, Queue& queue, const TensorView& input) {
      gpu_->prepare(recipes[n], images_[which[n]], queue, input);
    };
    const auto found = detector_->detect(batch, fill, arena_);
    std::vector<float> answer = {0};
    for (size_t n = 0; n < found.size(); ++n) {
      for (const Detection& one : found[n]) {
        const auto [x1, y1, x2, y2] = recipes[n].to_original(one.box);
        answer.insert(answer.end(), {static_cast<float>(n), x1, y1, x2, y2, one.score,
                                     static_cast<float>(one.label_id)});
      }
    }
    answer[0] = std::chrono::duration<float>(std::chrono::steady_clock::now() - start).count();
    return answer;
  }

  std::shared_ptr<const Device> gpu_;
  NamedTensors weights_;
  Settings settings_;
  std::vector<Image> images_;
  std::unique_ptr<Detector> detector_;
  Arena arena_;
};

int run(std::string_view job) {
  if (job == "kernels") return check_kernels();
  if (job == "name") {
    std::cout << open_gpu(0, Precision::kF32)->hardware << '\n';
    return 0;
  }
  for (const Precision precision : {Precision::kF32, Precision::kF16, Precision::kBF16}) {
    if (job != to_string(precision)) continue;
    Session session(precision);
    for (std::string line; std::getline(std::cin, line);) {
      const std::vector<float> answer = session.obey(line);
      std::cout << answer.size() << '\n'
                << std::string_view(reinterpret_cast<const char*>(answer.data()),
                                    answer.size() * sizeof(float))
                << std::flush;
    }
    return 0;
  }
  fail(Code::kInvalidArgument, "give one of name, kernels, f32, f16 and bf16");
}

}  // namespace
}  // namespace boxcar

int main(int count, char** arguments) {
  try {
    return boxcar::run(count == 2 ? arguments[1] : "");
  } catch (const std::exception& error) {
    std::cerr << "gpu_check: " << error.what() << '\n';
    return 1;
  }
}
