#include "server/cli/pictures.h"

#include <algorithm>
#include <set>

#include "preprocessing/decode/decode.h"
#include "preprocessing/draw/draw.h"
#include "preprocessing/draw/encode.h"
#include "server/cli/files.h"

namespace boxcar {

namespace fs = std::filesystem;

Pictures::Pictures(const fs::path& folder, const std::vector<std::string>& sources,
                   bool apply_exif_orientation)
    : apply_exif_orientation_(apply_exif_orientation) {
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "--draw: cannot make the folder ", quote(folder.native()), ": ", error.message());

  std::set<fs::path> originals;
  for (const std::string& source : sources) originals.insert(fs::canonical(source, error));
  std::set<std::string> stems;
  for (const fs::path source : sources) {
    std::string stem = source.stem();
    for (int copy = 2; !stems.insert(stem).second; ++copy) {
      stem = cat(source.stem().native(), "-", copy);
    }
    const fs::path extension = source.extension();
    paths_.push_back(folder /
                     (stem + (extension == ".png" || extension == ".PNG" ? ".png" : ".jpg")));
    const fs::path existing = fs::canonical(paths_.back(), error);
    require(error || !originals.contains(existing), "--draw would overwrite the image ",
            quote(paths_.back().native()), "; choose a folder that holds none of the images");
  }
}

void Pictures::write(size_t index, std::string_view bytes, const Reply& reply) const {
  // A server does not say whether its model ignores the orientation, but its sizes can show it.
  DecodeOptions options{apply_exif_orientation_};
  if (read_image_header(bytes, options).size != reply.size) options.apply_exif_orientation = false;
  Image image = decode_image(bytes, options);

  std::vector<LabelledBox> boxes;
  boxes.reserve(reply.detections.size());
  for (const LabelledDetection& found : reply.detections) {
    boxes.push_back({found.box, found.score, found.label_id, found.label});
  }
  draw_boxes(image, boxes);

  fs::path path = paths_[index];
  if (std::max(reply.size.width, reply.size.height) > kMaxJpegSide && path.extension() != ".png") {
    path += ".png";
  }
  write_file(path, path.extension() == ".png" ? encode_png(image) : encode_jpeg(image));
}

}  // namespace boxcar
