#include "server/loading/confined_folder.h"

#include "engine/base/error.h"
#include "engine/formats/input_file.h"
#include "server/loading/whole_file.h"

namespace boxcar {

namespace fs = std::filesystem;

bool is_inside(const fs::path& path, const fs::path& root) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(path, error);
  return !error && (real == root || stays_inside(real.lexically_relative(root)));
}

std::optional<fs::path> ConfinedFolder::find(const std::string& name) {
  require(is_inside(path_ / name, root_), quote(name), kLeadsOutside);
  std::optional<fs::path> path = folder_.find(name);
  if (std::error_code error; path && fs::is_regular_file(*path, error)) check_is_whole(*path);
  return path;
}

}  // namespace boxcar
