#pragma once

#include <cstdint>

#include "engine/base/arithmetic.h"
#include "preprocessing/recipe/filter.h"
#include "preprocessing/recipe/steps.h"

namespace boxcar {

// Vector kernels on one row of interleaved RGB. They have no scalar tails: a row that they write,
// and one that they read by `count`, has row_capacity() elements, and that is its `count`.

/// A multiple of three of the widest vector, with room for the fourth lane of the last pixel.
constexpr int64_t row_capacity(int width) { return round_up(int64_t{3} * width + 1, 3 * 64); }

// Along the row. These read up to 8 bytes past the end of `in`, to no effect.
void filter_across(const Filter<int16_t>& filter, const uint8_t* in, uint8_t* out);
void filter_across(const Filter<int32_t>& filter, const uint8_t* in, uint8_t* out);
void filter_across(const Filter<float>& filter, const uint8_t* in, float* out);
void filter_across(const Filter<float>& filter, const float* in, float* out);

// Output row `y`, from the rows of its taps.
void filter_down(const Filter<int16_t>& filter, int y, const uint8_t* const* rows, uint8_t* out,
                 int64_t count);
void filter_down(const Filter<int32_t>& filter, int y, const uint8_t* const* rows, uint8_t* out,
                 int64_t count);
void filter_down(const Filter<float>& filter, int y, const float* const* rows, float* out,
                 int64_t count);

// The same for an opencv_filter(). Between the two, a pixel has seven bits of fraction.
void filter_across(const Filter<int16_t>& filter, const uint8_t* in, int16_t* out);
void filter_down(const Filter<int16_t>& filter, int y, const int16_t* const* rows, uint8_t* out,
                 int64_t count);

// `in` may be `out`.
void convert_row(Convert step, const uint8_t* in, float* out, int64_t count);
void convert_row(Convert step, const float* in, float* out, int64_t count);
void convert_row(Convert step, const float* in, uint8_t* out, int64_t count);

void swap_red_and_blue(float* row, int64_t count);
void normalize_row(const Normalize& step, float* row, int64_t count);
void grayscale_row(uint8_t* row, int64_t count);
void grayscale_row(float* row, int64_t count);

}  // namespace boxcar
