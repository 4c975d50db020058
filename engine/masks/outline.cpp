#include "engine/masks/outline.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace boxcar {
namespace {

struct Point {
  double length_squared() const { return x * x + y * y; }

  double x = 0;
  double y = 0;
};

/// Above 0 if `b` is clockwise from `a` on the screen.
double turn(Point a, Point b) { return a.x * b.y - a.y * b.x; }

/// A step of a mask's staircase, as a gate between the centres of a pixel inside and one outside.
struct Gate {
  /// Of half a pixel, this leaves room for a program that rounds a polygon before it fills it.
  static constexpr double kHalfWidth = 0.35;

  /// Its middle, or with a `side` of -1 or 1 its left or right post.
  Point seen_from(const Gate& other, int side = 0) const {
    return {x - other.x + side * right_x * kHalfWidth, y - other.y + side * right_y * kHalfWidth};
  }
  /// One of no width has to be a corner.
  bool is_pinned() const { return right_x == 0 && right_y == 0; }

  float x = 0;
  float y = 0;
  int16_t right_x = 0;
  int16_t right_y = 0;
};

/// The last gate whose middle a straight side can reach from that of the first, through all those
/// between.
size_t farthest(std::span<const Gate> gates) {
  size_t reached = 1;
  Point left;
  Point right;
  for (size_t i = 1; i < gates.size(); ++i) {
    const Point way = gates[i].seen_from(gates[0]);
    if (way.length_squared() <= gates[i - 1].seen_from(gates[0]).length_squared()) break;
    if (turn(left, way) >= 0 && turn(way, right) >= 0) reached = i;
    const Point left_post = gates[i].seen_from(gates[0], -1);
    const Point right_post = gates[i].seen_from(gates[0], 1);
    if (i == 1 || turn(left, left_post) > 0) left = left_post;
    if (i == 1 || turn(right_post, right) > 0) right = right_post;
    if (gates[i].is_pinned() || turn(left, right) < 0) break;
  }
  return reached;
}

/// A polygon of few corners that passes through every gate.
std::vector<float> straighten(std::span<const Gate> gates) {
  std::vector<float> corners;
  for (; !gates.empty(); gates = gates.subspan(farthest(gates)))
    corners.insert(corners.end(), {gates[0].x, gates[0].y});
  corners.shrink_to_fit();
  return corners;
}

/// Strip i has edge 2i along its top, which runs to the right, and edge 2i + 1 along its bottom,
/// which runs to the left. Each leads to the next by a move up or down, so they go clockwise round
/// a piece.
class Edges {
 public:
  explicit Edges(std::span<const Strip> strips)
      : strips_(strips), next_(2 * strips.size()), ends_in_cut_(next_.size()) {
    link_columns();
    cut_to_holes();
  }

  Polygons polygons() const {
    Polygons all;
    std::vector<bool> done(next_.size());
    std::vector<Gate> gates;
    gates.reserve(3 * next_.size());
    for (size_t first = 0; first < next_.size(); ++first) {
      if (done[first]) continue;
      gates.clear();
      for (size_t edge = first; !done[edge]; edge = next_[edge]) {
        done[edge] = true;
        follow(edge, gates);
      }
      all.push_back(straighten(gates));
    }
    return all;
  }

 private:
  static bool is_top(size_t edge) { return edge % 2 == 0; }
  int x_of(size_t edge) const { return strips_[edge / 2].x; }
  int y_of(size_t edge) const {
    return is_top(edge) ? strips_[edge / 2].top : strips_[edge / 2].bottom;
  }

  /// On the line between two columns, the ends of their edges pair off from the top down.
  void link(size_t left, size_t left_end, size_t right, size_t right_end) {
    const auto take = [&] {
      const bool from_left = right == right_end || (left < left_end && y_of(left) <= y_of(right));
      const size_t edge = from_left ? left++ : right++;
      return std::pair(edge, /*arrives=*/is_top(edge) == from_left);
    };
    while (left < left_end || right < right_end) {
      const auto [one, arrives] = take();
      const size_t other = take().first;
      next_[arrives ? one : other] = arrives ? other : one;
    }
  }

  void link_columns() {
    size_t before = 0;  // The first edge of the column before.
    for (size_t first = 0, end = 0; first < next_.size(); before = std::exchange(first, end)) {
      while (end < next_.size() && x_of(end) == x_of(first)) end += 2;
      if (x_of(before) + 1 != x_of(first)) link(std::exchange(before, first), first, end, end);
      link(before, first, first, end);
    }
    link(before, next_.size(), 0, 0);
  }

  /// A strip whose two edges are on different loops lies between a hole and the outside, or between
  /// two holes. A cut down its right side makes one loop of them.
  void cut_to_holes() {
    std::vector<size_t> previous(next_.size());
    std::vector<size_t> joined_to(next_.size(), next_.size());
    for (size_t first = 0; first < next_.size(); ++first) {
      for (size_t edge = first; joined_to[edge] == next_.size(); edge = next_[edge]) {
        joined_to[edge] = first;
        previous[next_[edge]] = edge;
      }
    }
    const auto loop_of = [&](size_t edge) {
      while (joined_to[edge] != edge) edge = joined_to[edge] = joined_to[joined_to[edge]];
      return edge;
    };
    for (size_t top = 0; top < next_.size(); top += 2) {
      const size_t upper = loop_of(top);
      const size_t lower = loop_of(top + 1);
      if (upper == lower) continue;
      joined_to[std::max(upper, lower)] = std::min(upper, lower);
      const size_t other = previous[top + 1];
      std::swap(next_[top], next_[other]);
      for (const size_t edge : {top, other}) {
        previous[next_[edge]] = edge;
        ends_in_cut_[edge] = true;
      }
    }
  }

  /// Along an edge, and then up or down to the next.
  void follow(size_t edge, std::vector<Gate>& gates) const {
    const auto from = static_cast<float>(y_of(edge));
    const auto to = static_cast<float>(y_of(next_[edge]));
    const float middle = static_cast<float>(x_of(edge)) + 0.5F;
    const int16_t rightwards = is_top(edge) ? 1 : -1;
    gates.push_back({middle, from, 0, rightwards});
    const float x = middle + static_cast<float>(rightwards) / 2;
    if (ends_in_cut_[edge]) {
      gates.push_back({x, from});
      if (from != to) gates.push_back({x, to});
    } else if (from != to) {
      const int16_t upwards = to < from ? 1 : -1;
      const float half_step = static_cast<float>(upwards) / 2;
      gates.push_back({x, from - half_step, upwards});
      if (from - half_step != to + half_step) gates.push_back({x, to + half_step, upwards});
    }
  }

  std::span<const Strip> strips_;
  std::vector<size_t> next_;
  std::vector<bool> ends_in_cut_;
};

}  // namespace

Polygons outline(std::span<const Strip> strips) { return Edges(strips).polygons(); }

}  // namespace boxcar
