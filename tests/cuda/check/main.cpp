// The part of `make gpu-check` that needs no model. Each argument is a job, and each check a line.
//
//   name       says which GPU it is
//   kernels    the shared cases, in every variation; or the name of one variation
//   tiles      each tile of the dense kernel, up to BOXCAR_CHECK_PIXELS pixels
//   graphs     whole graphs, replayed, and then on two threads at once

#include <cstdlib>
#include <iostream>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/base/error.h"
#include "preprocessing/device/open_gpu.h"
#include "tests/cases/variation.h"
#include "tests/cases/whole_graphs.h"

namespace boxcar {
namespace {

class Check {
 public:
  void run(std::string_view job) {
    if (job == "name") return report(true, open_gpu(0, Precision::kF32)->hardware);
    bool known = false;
    for (const Variation& variation : kVariations) {
      const bool is_first_of_precision = !variation.plain_inputs && !variation.whole_outputs;
      const bool cases = job == "kernels" || job == variation.name;
      if (!cases && !(is_first_of_precision && (job == "tiles" || job == "graphs"))) continue;
      known = true;
      const DeviceHandle gpu = open(variation);
      if (gpu == nullptr) continue;
      if (cases) kernels(*gpu, variation, all_cases(), nullptr, "cases");
      if (job == "tiles")
        kernels(*gpu, variation, tile_cases(most_pixels()), make_cpu_backend({}).get(),
                "sizes of a dense layer");
      if (job == "graphs") graphs(*gpu);
    }
    require(known, "give name, kernels, tiles, graphs, or a variation such as f16");
  }

  int failures = 0;

 private:
  void report(bool passed, const std::string& text) {
    failures += passed ? 0 : 1;
    std::cout << (passed ? "ok     " : "FAILED ") << text << '\n' << std::flush;
  }

  static int64_t most_pixels() {
    const char* given = std::getenv("BOXCAR_CHECK_PIXELS");
    return given != nullptr ? std::stoll(given) : 50'000;
  }

  static DeviceHandle open(const Variation& variation) {
    try {
      return open_gpu(0, variation.precision);
    } catch (const Error& error) {
      if (variation.precision != Precision::kBF16) throw;
      std::cout << "note   " << variation.name << " is not run, since " << error.what() << '\n';
      return nullptr;
    }
  }

  void kernels(const Device& gpu, const Variation& variation, const Cases& cases,
               const Backend* oracle, const char* what) {
    size_t passed = 0;
    std::set<std::string> names;
    for (const Case& test : cases) {
      const std::string wrong = check_on_device(*gpu.backend, variation, test, oracle, &names);
      passed += wrong.empty() ? 1 : 0;
      if (!wrong.empty()) report(false, cat(variation.name, ' ', test.name(), ": ", wrong));
      require(gpu.failure().empty(), gpu.failure());
    }
    report(passed == cases.size(),
           cat(variation.name, ": ", passed, " of ", cases.size(), ' ', what, " pass",
               oracle != nullptr ? ", on " + join(names) : ""));
  }

  void graphs(const Device& gpu) {
    constexpr int kGraphs = 12;
    const std::string name = to_string(gpu.precision);
    const float tolerance = rounding_of_a_graph(gpu.precision);
    const int64_t before = gpu.usage()->graph_launches;
    int passed = 0;
    for (int seed = 0; seed < kGraphs; ++seed) {
      const Graph graph = seed < 2 ? yolo_parts() : tangled_graph(seed);
      const std::string wrong = check_graph(gpu.backend, graph, 1 + seed % 2, tolerance);
      passed += wrong.empty() ? 1 : 0;
      if (!wrong.empty()) report(false, cat(name, " graph ", seed, ": ", wrong));
    }
    const int64_t replays = gpu.usage()->graph_launches - before;
    report(passed == kGraphs && replays == 2 * kGraphs,
           cat(name, ": ", passed, " of ", kGraphs, " graphs pass, with ", replays, " of ",
               2 * kGraphs, " runs replayed"));
    const std::string wrong = check_two_threads(gpu.backend, yolo_parts());
    report(wrong.empty(), cat(name, ": two threads get a lone thread's answers ", wrong));
  }
};

}  // namespace
}  // namespace boxcar

int main(int count, char** arguments) {
  boxcar::Check check;
  try {
    for (int i = 1; i < count; ++i) check.run(arguments[i]);
  } catch (const std::exception& error) {
    std::cout << "FAILED " << error.what() << '\n';
    return 1;
  }
  return check.failures > 0 ? 1 : 0;
}
