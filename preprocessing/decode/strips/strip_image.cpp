#include "preprocessing/decode/strips/strip_image.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <set>
#include <utility>

#include "engine/base/arithmetic.h"
#include "engine/base/error.h"
#include "preprocessing/decode/orientation.h"
#include "preprocessing/decode/strips/band_reader.h"
#include "preprocessing/decode/strips/overview.h"

namespace boxcar {
namespace {

/// Where an upright region lies in the image as it is stored.
ImageRegion stored_region(const ImageRegion& upright, const StoredImage& image) {
  ImageRegion region = upright;
  if (image.orientation >= 5) std::swap(region.x, region.y);
  region.size = upright_size(upright.size, image.orientation);
  if (starts_at_right(image.orientation)) region.x = image.size.width - region.right();
  if (starts_at_bottom(image.orientation)) region.y = image.size.height - region.bottom();
  return region;
}

Image joined(const std::vector<Image>& planes) {
  Image image = planes.front();
  if (planes.size() == 2) image.set_fourth_channel(planes.back());
  return image;
}

}  // namespace

// Whichever caller lacks rows reads them, a band at a time and without the lock. Pixels are copied
// out without it too, since a band does not change while a region needs it.
struct StripImage::State {
  struct Band {
    std::vector<Image> planes;  ///< Empty before it is read, and after its last use.
    int64_t uses_left = 0;
  };
  struct Planned {
    ImageRegion stored;
    size_t first_band = 0;
    size_t end_band = 0;
    bool asked = false;
  };

  State(const std::filesystem::path& file, const DecodeOptions& options)
      : reader(ImageBytes::open(file), options),
        image(reader.layout().stored),
        band_rows(reader.layout().band_rows),
        bands(ceil_div(image.size.height, band_rows)) {}

  /// Returns when the first `count` bands have been read.
  void read_until(size_t count, std::unique_lock<std::mutex>& lock) {
    while (!failure && bands_read < count) {
      // Regions that have their rows go first. Otherwise a slow thread could hold old bands for
      // any length of time.
      if (reading || (!ends_in_hand.empty() && *ends_in_hand.begin() <= bands_read)) {
        changed.wait(lock);
      } else {
        read_band(lock);
      }
    }
    if (failure) std::rethrow_exception(failure);
  }

  void read_band(std::unique_lock<std::mutex>& lock) {
    reading = true;
    const bool last = bands_read + 1 == bands.size();
    lock.unlock();
    std::vector<Image> planes;
    std::exception_ptr error;
    try {
      planes = reader.next();
      add_to_overview(planes, last);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    reading = false;
    if (error) {
      failure = error;
    } else if (Band& band = bands[bands_read++]; band.uses_left > 0) {
      band.planes = std::move(planes);
    }
    changed.notify_all();
  }

  void add_to_overview(const std::vector<Image>& planes, bool last) {
    for (size_t plane = 0; plane < planes.size(); ++plane) {
      if (plane == makers.size()) makers.emplace_back(image.size, image.orientation);
      makers[plane].add(planes[plane]);
      if (last) overview.push_back(makers[plane].finish());
    }
  }

  Image copy_out(const ImageRegion& region) const {
    std::vector<Image> planes(reader.planes());
    for (size_t plane = 0; plane < planes.size(); ++plane) {
      const Image part(region.size);
      for (int y = region.y; y < region.bottom(); ++y) {
        const uint8_t* row = bands[y / band_rows].planes[plane].row(y % band_rows);
        std::copy_n(row + int64_t{3} * region.x, part.row_bytes(), part.row(y - region.y));
      }
      planes[plane] = make_upright(part, image.orientation);
    }
    return joined(planes);
  }

  // Only the thread that set `reading` changes these three.
  BandReader reader;
  std::vector<OverviewMaker> makers;
  std::vector<Image> overview;

  const StoredImage image;
  const int band_rows;

  std::mutex mutex;
  std::condition_variable changed;
  std::vector<Band> bands;
  std::vector<Planned> planned;
  std::multiset<size_t> ends_in_hand;  ///< The `end_band` of each take() that is under way.
  size_t bands_read = 0;
  bool reading = false;
  std::exception_ptr failure;
};

StripImage::StripImage(const std::filesystem::path& file, const DecodeOptions& options)
    : state_(std::make_unique<State>(file, options)) {}

StripImage::~StripImage() = default;

Size StripImage::size() const {
  return upright_size(state_->image.size, state_->image.orientation);
}

int StripImage::reduction() const { return OverviewMaker::reduction_for(size()); }

Size StripImage::overview_size() const { return OverviewMaker::reduced(size()); }

std::vector<ImageRegion> StripImage::plan(std::vector<ImageRegion> regions) {
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  if (!state.planned.empty() || state.bands_read > 0 || state.reading) {
    fail(Code::kInternal, "an image's regions are planned once, before any of it is read");
  }
  const Size whole = size();
  for (const auto& [x, y, part] : regions) {
    if (x < 0 || y < 0 || part.width < 1 || part.height < 1 || part.width > whole.width - x ||
        part.height > whole.height - y) {
      fail(Code::kInternal, "a region of ", part.width, 'x', part.height, " at ", x, ',', y,
           " is not within an image of ", whole.width, 'x', whole.height);
    }
  }
  std::ranges::stable_sort(regions, {}, [&](const ImageRegion& region) {
    const ImageRegion stored = stored_region(region, state.image);
    return std::pair(stored.y, stored.x);
  });
  state.planned.reserve(regions.size());
  for (const ImageRegion& region : regions) {
    const ImageRegion stored = stored_region(region, state.image);
    const size_t first = stored.y / state.band_rows;
    const size_t end = ceil_div(stored.bottom(), state.band_rows);
    state.planned.push_back({stored, first, end});
    for (size_t band = first; band < end; ++band) ++state.bands[band].uses_left;
  }
  return regions;
}

size_t StripImage::most_bytes(size_t window) const {
  const State& state = *state_;
  const std::vector<State::Planned>& planned = state.planned;
  window = std::min(std::max<size_t>(window, 1), planned.size());
  size_t most_bands = 0;
  size_t largest_region = 0;
  size_t end = 0;
  for (size_t newest = 0; newest < planned.size(); ++newest) {
    const size_t oldest = newest + 1 - std::min(window, newest + 1);
    end = std::max(end, planned[newest].end_band);
    most_bands = std::max(most_bands, end - planned[oldest].first_band);
    largest_region = std::max(largest_region, Image::bytes_for(planned[newest].stored.size));
  }
  // A region is copied out as it is stored, and then turned.
  const size_t turning = state.image.orientation == 1 ? 0 : window * largest_region;
  // A band that no region needs is still read, for the overview.
  return (most_bands + 1) * state.reader.band_bytes() + state.reader.work_bytes() + turning +
         state.reader.planes() *
             OverviewMaker::bytes_for(state.image.size, state.image.orientation) +
         planned.size() * sizeof(State::Planned) + state.bands.size() * sizeof(State::Band) +
         kMostSparePixelBytes;
}

Image StripImage::take(size_t index) {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  if (state.failure) std::rethrow_exception(state.failure);
  if (index >= state.planned.size() || std::exchange(state.planned[index].asked, true)) {
    fail(Code::kInternal, "region ", index, " was not planned, or has been taken");
  }
  const State::Planned region = state.planned[index];
  const auto in_hand = state.ends_in_hand.insert(region.end_band);
  const auto let_go = [&] {
    if (!lock.owns_lock()) lock.lock();
    for (size_t band = region.first_band; band < region.end_band; ++band) {
      if (--state.bands[band].uses_left == 0) state.bands[band].planes.clear();
    }
    state.ends_in_hand.erase(in_hand);
    state.changed.notify_all();
  };
  Image image;
  try {
    state.read_until(region.end_band, lock);
    lock.unlock();
    image = state.copy_out(region.stored);
  } catch (...) {
    let_go();
    throw;
  }
  let_go();
  return image;
}

Image StripImage::overview() {
  std::unique_lock lock(state_->mutex);
  state_->read_until(state_->bands.size(), lock);
  return joined(state_->overview);
}

}  // namespace boxcar
