#include "server/cli/tensor_files.h"

#include <algorithm>
#include <set>

#include "engine/base/error.h"
#include "engine/formats/npy.h"
#include "server/cli/files.h"
#include "server/cli/table.h"

namespace boxcar {

void write_tensors(const std::filesystem::path& folder,
                   const std::vector<std::pair<std::string, Tensor>>& tensors) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  require(!error, "cannot make the folder ", quote(folder.string()), ": ", error.message());
  std::set<std::string> taken;
  for (const auto& [name, tensor] : tensors) {
    // Exporters name outputs such things as "/head/Concat_output_0".
    std::string stem = name.substr(0, 200);
    std::ranges::replace_if(
        stem, [](unsigned char c) { return c == '/' || c < ' '; }, '_');
    while (!taken.insert(stem).second) stem += '_';
    const std::filesystem::path path = folder / (stem + ".npy");
    write_file(path, to_npy(tensor));
    print(cat(printable(path.string()), ' ', to_string(tensor.type), '\n'));
  }
}

}  // namespace boxcar
