#include "server/cli/pictures.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/base/ascii.h"
#include "preprocessing/decode/strips/strip_image.h"
#include "preprocessing/draw/draw.h"
#include "preprocessing/draw/encode.h"
#include "server/files/output_file.h"
#include "server/tiling/reduce_detections.h"

namespace boxcar {

namespace fs = std::filesystem;

Pictures::Pictures(const fs::path& folder, const std::vector<std::string>& sources,
                   const DecodeOptions& decoding)
    : decoding_(decoding) {
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "--draw: cannot make the folder ", quote(folder.native()), ": ", error.message());

  std::set<fs::path> originals;
  for (const std::string& source : sources) originals.insert(fs::canonical(source, error));
  const auto is_source = [&](const fs::path& path) {
    const fs::path existing = fs::canonical(path, error);
    return !error && originals.contains(existing);
  };

  std::set<std::string> stems;
  std::map<std::string, int> tried;  // By the source's stem, so that no number is tried twice.
  paths_.reserve(sources.size());
  for (const fs::path source : sources) {
    const std::string own_stem = source.stem();
    const char* extension = lower_case(source.extension().native()) == ".png" ? ".png" : ".jpg";
    for (int& copy = tried[own_stem];;) {
      const std::string stem = ++copy == 1 ? own_stem : cat(own_stem, "-", copy);
      const fs::path path = folder / (stem + extension);
      if (is_source(path)) {
        require(copy > 1, "--draw would overwrite the image ", quote(path.native()),
                "; choose a folder that holds none of the images");
      } else if (may_write_output(path) && stems.insert(stem).second) {
        paths_.push_back(path);
        break;
      }
    }
  }
}

bool Pictures::drew(const fs::path& folder, const fs::path& file) {
  std::error_code error;
  return fs::equivalent(file.parent_path(), folder, error) && is_own_output(file);
}

void Pictures::write(size_t index, std::string_view bytes, const Reply& reply) const {
  // A server does not say whether its model ignores the orientation, but its sizes can show it.
  DecodeOptions options = decoding_;
  if (read_image_header(bytes, options).size != reply.size) options.apply_exif_orientation = false;
  Image image = decode_image(bytes, options);

  draw_detections(image, reply.detections, reply.details);
  save(index, image);
}

void Pictures::write_overview(size_t index, StripImage& strips, const Reply& reply) const {
  Image image = strips.overview();
  draw_detections(image, reduce_detections(reply.detections, strips.reduction()), reply.details);
  save(index, image);
}

void Pictures::save(size_t index, const Image& image) const {
  fs::path path = paths_[index];
  if (std::max(image.size().width, image.size().height) > kMaxJpegSide &&
      path.extension() != ".png") {
    path += ".png";
  }
  const auto encode = path.extension() == ".png" ? write_png : write_jpeg;
  write_output(path, [&](std::FILE* file) { encode(image, file); });
}

}  // namespace boxcar
