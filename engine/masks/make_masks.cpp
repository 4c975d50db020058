#include "engine/masks/make_masks.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/base/error.h"
#include "engine/masks/outline.h"
#include "engine/masks/rle.h"

namespace boxcar {
namespace {

/// A mask takes a byte or two wherever its edge crosses a column, so a real one takes less than ten
/// for each pixel of the image's longer side. These leave room for a few masks of pure noise, or
/// for 300 that are several times as ragged as real ones.
size_t most_result_bytes(Size original, int64_t detections) {
  constexpr int64_t kForEachMask = 4 << 10;
  constexpr int64_t kForAll = 20 << 10;
  constexpr int kLeastSide = 640;
  return std::min(kForEachMask * std::min(detections, kForAll), kForAll) *
         std::max({original.height, original.width, kLeastSide});
}

/// What is left for one image's masks. Thread-safe.
class Allowance {
 public:
  explicit Allowance(size_t bytes) : limit_(bytes) {}

  /// Changes what one mask has `taken` to `bytes`.
  void set(size_t& taken, size_t bytes) {
    if ((used_ += bytes - std::exchange(taken, bytes)) <= limit_) return;
    fail(Code::kTooLarge, "the masks are so many and so ragged that they take more than the ",
         format_bytes(limit_),
         " reserved for them; raise the threshold, lower max_detections, or ask for masks=none");
  }
  /// Likewise, but in steps, so that threads seldom meet here.
  void grow(size_t& taken, size_t bytes) {
    constexpr size_t kStep = 4 << 10;
    if (bytes > taken) set(taken, bytes + kStep);
  }

 private:
  size_t limit_;
  std::atomic<size_t> used_ = 0;
};

// Each of these two returns whether the mask has any pixel.

bool encode(const SoftMask& soft, Size size, Allowance& allowance, Mask& mask) {
  RunWriter writer(size);
  size_t taken = 0;
  soft.scan([&](std::span<const Strip> column) {
    for (const Strip& strip : column) writer.add(strip);
    allowance.grow(taken, 2 * writer.bytes());  // A string grows by doubling.
  });
  const bool has_pixels = writer.bytes() > 0;
  mask = std::move(writer).finish();
  allowance.set(taken, mask.counts.size());
  return has_pixels;
}

bool trace(const SoftMask& soft, Allowance& allowance, Polygons& polygons) {
  std::vector<Strip> strips;
  size_t taken = 0;
  soft.scan([&](std::span<const Strip> column) {
    allowance.grow(taken, (strips.size() + column.size()) * kOutlineBytesPerStrip);
    strips.insert(strips.end(), column.begin(), column.end());
  });
  polygons = outline(strips);
  size_t bytes = polygons.capacity() * sizeof(std::vector<float>);
  for (const std::vector<float>& polygon : polygons) bytes += polygon.size() * sizeof(float);
  allowance.set(taken, bytes);
  return !strips.empty();
}

}  // namespace

MadeMasks make_masks(const MaskSource& source, std::span<const Corners> boxes,
                     const WayBack& way_back, MaskFormat format, int64_t reserved) {
  const bool as_polygons = format == MaskFormat::kPolygons;
  MadeMasks made{std::vector<Mask>(as_polygons ? 0 : boxes.size()),
                 std::vector<Polygons>(as_polygons ? boxes.size() : 0),
                 std::vector<char>(boxes.size())};
  Allowance allowance(most_result_bytes(way_back.original, reserved));
  parallel_for(std::ssize(boxes), [&](int64_t i, int /*thread*/) {
    const SoftMask soft = soft_mask_of(source, i, boxes[i], way_back);
    const bool has_pixels = as_polygons ? trace(soft, allowance, made.polygons[i])
                                        : encode(soft, way_back.original, allowance, made.masks[i]);
    made.is_empty[i] = has_pixels ? 0 : 1;
  });
  return made;
}

size_t mask_bytes(Size original, Size padded, int64_t detections, int threads) {
  // A SoftMask's cells are at most a quarter as many as the input's pixels.
  const size_t soft_mask = (sizeof(Taps) + sizeof(Strip)) * (original.height + original.width) +
                           static_cast<size_t>(padded.height) * padded.width;
  return most_result_bytes(original, detections) +
         soft_mask * std::min<int64_t>(threads, detections);
}

}  // namespace boxcar
