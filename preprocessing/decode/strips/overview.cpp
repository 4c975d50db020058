#include "preprocessing/decode/strips/overview.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/base/arithmetic.h"
#include "preprocessing/decode/orientation.h"

namespace boxcar {
namespace {

static_assert(kMaxImageSide / OverviewMaker::kLongestSide * 255 <= UINT16_MAX,
              "the sum of a square's column must fit 16 bits");

/// A loop of a fixed length is vectorised at any level of optimisation. It may read an Image's
/// slack.
constexpr size_t kRun = Image::kSlack;

void add_row(const uint8_t* __restrict row, size_t runs, uint16_t* __restrict sums) {
  for (size_t run = 0; run < runs; ++run, row += kRun, sums += kRun) {
    for (size_t i = 0; i < kRun; ++i) sums[i] += row[i];
  }
}

/// Divides a sum of bytes by their number, to the nearest, with a product. It is exact for up to
/// 65,536 of them.
class Mean {
 public:
  explicit Mean(int count) : half_(count / 2), inverse_((uint64_t{1} << kShift) / count + 1) {}
  uint8_t operator()(uint32_t sum) const { return (sum + half_) * inverse_ >> kShift; }

 private:
  static constexpr unsigned kShift = 48;
  uint64_t half_;
  uint64_t inverse_;
};

}  // namespace

int OverviewMaker::reduction_for(Size size) {
  return static_cast<int>(ceil_div(std::max(size.width, size.height), kLongestSide));
}

Size OverviewMaker::reduced(Size size) {
  const int reduction = reduction_for(size);
  return {static_cast<int>(ceil_div(size.height, reduction)),
          static_cast<int>(ceil_div(size.width, reduction))};
}

size_t OverviewMaker::bytes_for(Size stored, int orientation) {
  return Image::bytes_for(reduced(stored)) * (orientation == 1 ? 1 : 2) +
         sizeof(uint16_t) * (Image::bytes_for({1, stored.width}) + kRun);
}

OverviewMaker::OverviewMaker(Size stored, int orientation)
    : stored_(stored),
      orientation_(orientation),
      reduction_(reduction_for(stored)),
      means_(reduced(stored)),
      sums_(round_up(int64_t{3} * stored.width, kRun)) {
  const Size size = means_.size();
  if (starts_at_right(orientation)) left_overhang_ = size.width * reduction_ - stored.width;
  if (starts_at_bottom(orientation)) top_overhang_ = size.height * reduction_ - stored.height;
}

void OverviewMaker::add(const Image& band) {
  for (int y = 0; y < band.size().height; ++y) {
    add_row(band.row(y), sums_.size() / kRun, sums_.data());
    ++rows_summed_;
    ++rows_added_;
    if ((rows_added_ + top_overhang_) % reduction_ == 0 || rows_added_ == stored_.height) {
      write_means(std::exchange(rows_summed_, 0));
    }
  }
}

void OverviewMaker::write_means(int rows) {
  const Mean of_whole(rows * reduction_);
  const uint16_t* sum = sums_.data();
  uint8_t* out = means_.row(rows_written_++);
  const int side = reduction_;
  const int width = stored_.width;
  for (int left = -left_overhang_; left < width; left += side) {
    const int columns = std::min(left + side, width) - std::max(left, 0);
    std::array<uint32_t, 3> total{};
    for (int x = 0; x < columns; ++x, sum += 3) {
      total[0] += sum[0];
      total[1] += sum[1];
      total[2] += sum[2];
    }
    const Mean mean = columns == side ? of_whole : Mean(rows * columns);
    *out++ = mean(total[0]);
    *out++ = mean(total[1]);
    *out++ = mean(total[2]);
  }
  std::ranges::fill(sums_, 0);
}

Image OverviewMaker::finish() { return make_upright(std::exchange(means_, {}), orientation_); }

}  // namespace boxcar
