#include "server/tiling/merge.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/masks/outline.h"
#include "engine/masks/region.h"
#include "engine/masks/rle.h"
#include "server/tiling/matching.h"

namespace boxcar {
namespace {

/// Moves the boxes and the keypoints from a pass's pixels to the image's.
void move_to_image(TilePass& pass) {
  const auto scale = static_cast<float>(pass.reduction);
  const auto move = [&](float& x, float& y) {
    x = x * scale + static_cast<float>(pass.region.x);
    y = y * scale + static_cast<float>(pass.region.y);
  };
  // A reduced image's last pixels may stand for fewer than the others.
  const Size seen = pass.seen_size();
  for (Corners& box : pass.found.boxes) {
    const bool ends_at_right = box[2] <= static_cast<float>(seen.width);
    const bool ends_at_bottom = box[3] <= static_cast<float>(seen.height);
    move(box[0], box[1]);
    move(box[2], box[3]);
    if (ends_at_right) box[2] = std::min(box[2], static_cast<float>(pass.region.right()));
    if (ends_at_bottom) box[3] = std::min(box[3], static_cast<float>(pass.region.bottom()));
  }
  for (Keypoints& points : pass.found.keypoints) {
    for (auto& [x, y, score] : points) move(x, y);
  }
  for (auto& [x, y, width, height, angle] : pass.found.rotated_boxes) {
    move(x, y);
    width *= scale;
    height *= scale;
  }
}

std::vector<TileSighting> sightings_of(std::span<const TilePass> passes) {
  size_t count = 0;
  for (const TilePass& pass : passes) count += pass.found.size();
  std::vector<TileSighting> sightings;
  sightings.reserve(count);
  for (int pass = 0; pass < std::ssize(passes); ++pass) {
    const ImageRegion& region = passes[pass].region;
    const Corners view = {static_cast<float>(region.x), static_cast<float>(region.y),
                          static_cast<float>(region.right()), static_cast<float>(region.bottom())};
    const Detections& found = passes[pass].found;
    for (int row = 0; row < std::ssize(found.scores); ++row) {
      TileSighting& sighting = sightings.emplace_back();
      sighting = {pass, row, view, found.boxes[row], {}, found.scores[row], found.label_ids[row]};
      if (!found.rotated_boxes.empty()) sighting.rotated_box = found.rotated_boxes[row];
    }
  }
  return sightings;
}

/// Adds a pass's mask to `strips`, in the image's pixels.
void add_strips(const TilePass& pass, const Mask& mask, std::vector<Strip>& strips) {
  const ImageRegion& region = pass.region;
  const int64_t height = mask.size.height;
  const auto x_at = [&](int64_t x) {
    return std::min(region.x + static_cast<int>(x) * pass.reduction, region.right());
  };
  const auto y_at = [&](int64_t y) {
    return std::min(region.y + static_cast<int>(y) * pass.reduction, region.bottom());
  };
  for (const PixelSpan& span : region_of_runs(run_lengths(mask))) {
    for (int64_t column = span.begin / height; column * height < span.end; ++column) {
      const int top = y_at(std::max<int64_t>(span.begin - column * height, 0));
      const int bottom = y_at(std::min(span.end - column * height, height));
      for (int x = x_at(column); x < x_at(column + 1); ++x) strips.push_back({x, top, bottom});
    }
  }
}

/// Puts strips in their order, and makes one of those that touch.
void unite(std::vector<Strip>& strips) {
  std::ranges::sort(strips, {}, [](const Strip& strip) { return std::pair(strip.x, strip.top); });
  size_t kept = 0;
  for (const Strip& strip : strips) {
    if (kept > 0 && strips[kept - 1].x == strip.x && strips[kept - 1].bottom >= strip.top) {
      strips[kept - 1].bottom = std::max(strips[kept - 1].bottom, strip.bottom);
    } else {
      strips[kept++] = strip;
    }
  }
  strips.resize(kept);
}

/// Writes each object as one row, from its parts.
class Assembler {
 public:
  Assembler(std::span<const TilePass> passes, std::span<const TileSighting> sightings,
            const MergeOptions& options)
      : passes_(passes), sightings_(sightings), options_(options) {}

  void add(const SightedObject& object) {
    const TileSighting& best = sightings_[object.parts.front()];
    const Detections& found = passes_[best.pass].found;
    merged_.scores.push_back(object.score);
    merged_.label_ids.push_back(best.label_id);
    merged_.labels.push_back(found.labels[best.row]);
    if (best.rotated_box) {
      merged_.rotated_boxes.push_back(object.parts.size() == 1 ? *best.rotated_box
                                                               : rotated_box_around(object));
      merged_.boxes.push_back(upright_around(merged_.rotated_boxes.back()));
    } else {
      merged_.boxes.push_back(box_around(object));
    }
    if (!found.keypoints.empty()) merged_.keypoints.push_back(best_keypoints(object));
    if (options_.masks != MaskFormat::kNone) add_mask(object);
  }

  Detections finish() && { return std::move(merged_); }

 private:
  Corners box_around(const SightedObject& object) const {
    Corners all = sightings_[object.parts.front()].box;
    for (const int part : object.parts) {
      const Corners& box = sightings_[part].box;
      all = {std::min(all[0], box[0]), std::min(all[1], box[1]), std::max(all[2], box[2]),
             std::max(all[3], box[3])};
    }
    return all;
  }

  /// At the angle of whichever piece makes it smallest.
  RotatedBox rotated_box_around(const SightedObject& object) const {
    std::vector<Footprint> pieces;
    pieces.reserve(object.parts.size());
    for (const int part : object.parts) pieces.push_back(sightings_[part].footprint());
    RotatedBox smallest{};
    for (const int part : object.parts) {
      const TileSighting& piece = sightings_[part];
      const float angle = passes_[piece.pass].found.rotated_boxes[piece.row][4];
      const RotatedBox box = Footprint::box_around(pieces, angle);
      if (part == object.parts.front() || box[2] * box[3] < smallest[2] * smallest[3])
        smallest = box;
    }
    return smallest;
  }

  /// Each from the piece that is surest of it.
  Keypoints best_keypoints(const SightedObject& object) const {
    Keypoints best;
    for (const int part : object.parts) {
      const TileSighting& piece = sightings_[part];
      const Keypoints& points = passes_[piece.pass].found.keypoints[piece.row];
      if (best.empty()) best = points;
      for (size_t i = 0; i < points.size(); ++i) {
        if (points[i][2] > best[i][2]) best[i] = points[i];
      }
    }
    return best;
  }

  void add_mask(const SightedObject& object) {
    std::vector<Strip> strips;
    for (const int part : object.parts) {
      const TilePass& pass = passes_[sightings_[part].pass];
      add_strips(pass, pass.found.masks[sightings_[part].row], strips);
      check_mask_bytes(mask_bytes_ + strips.size() * sizeof(Strip), options_.most_mask_bytes);
    }
    unite(strips);
    if (options_.masks == MaskFormat::kPolygons) {
      check_mask_bytes(mask_bytes_ + strips.size() * kOutlineBytesPerStrip,
                       options_.most_mask_bytes);
      for (const std::vector<float>& polygon : merged_.polygons.emplace_back(outline(strips)))
        mask_bytes_ += sizeof(Polygons::value_type) + polygon.size() * sizeof(float);
      return;
    }
    RunWriter writer(options_.image);
    for (const Strip& strip : strips) writer.add(strip);
    mask_bytes_ += merged_.masks.emplace_back(std::move(writer).finish()).counts.size();
  }

  std::span<const TilePass> passes_;
  std::span<const TileSighting> sightings_;
  const MergeOptions& options_;
  Detections merged_;
  size_t mask_bytes_ = 0;
};

}  // namespace

Detections merge_passes(std::span<TilePass> passes, const MergeOptions& options) {
  int tile = kMaxImageSide;
  for (TilePass& pass : passes) {
    move_to_image(pass);
    tile = std::min(tile, std::max(pass.region.size.width, pass.region.size.height));
  }
  const std::vector<TileSighting> sightings = sightings_of(passes);
  std::vector<SightedObject> objects = match_sightings(sightings, options.image, tile);
  if (options.most_detections > 0 && options.most_detections < std::ssize(objects))
    objects.resize(options.most_detections);
  Assembler assembler(passes, sightings, options);
  for (const SightedObject& object : objects) assembler.add(object);
  return std::move(assembler).finish();
}

size_t merge_bytes(size_t detections, int keypoints) {
  // Its row in its pass and in the result, its sighting, its group and its places in the grid.
  constexpr size_t kForEach = 640;
  return detections * (kForEach + 2 * sizeof(Keypoints::value_type) * keypoints);
}

void check_mask_bytes(size_t bytes, size_t reserved) {
  if (bytes <= reserved) return;
  fail(Code::kTooLarge, "the tiles' masks are so many and so ragged that they take more memory ",
       "than was reserved for them; raise the threshold, or ask for masks=none");
}

}  // namespace boxcar
