#include "server/cli/tensor_files.h"

#include <algorithm>
#include <set>

#include "engine/base/error.h"
#include "engine/formats/npy.h"
#include "server/base/table.h"
#include "server/files/files.h"
#include "server/files/output_file.h"

namespace boxcar {

void write_tensors(const std::filesystem::path& folder,
                   const std::vector<std::pair<std::string, Tensor>>& tensors) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  require(!error, "cannot make the folder ", quote(folder.string()), ": ", error.message());
  std::set<std::string> taken;
  std::vector<std::filesystem::path> paths;
  paths.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) {
    // Exporters name outputs such things as "/head/Concat_output_0".
    std::string stem = name.substr(0, 200);
    std::ranges::replace_if(
        stem, [](unsigned char c) { return c == '/' || c < ' '; }, '_');
    while (!taken.insert(stem).second) stem += '_';
    paths.push_back(folder / (stem + ".npy"));
    check_may_write_output(paths.back());
  }
  for (size_t i = 0; i < paths.size(); ++i) {
    const Tensor& tensor = tensors[i].second;
    const std::string bytes = to_npy(tensor);
    write_output(paths[i],
                 [&](std::FILE* file) { std::fwrite(bytes.data(), 1, bytes.size(), file); });
    print(cat(printable(paths[i].string()), ' ', to_string(tensor.type), '\n'));
  }
}

}  // namespace boxcar
