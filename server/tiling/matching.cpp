// Two sightings are of one object if they agree where both of their passes could see. A pass has
// told its own objects apart already, so an object takes one sighting from each. A sighting that
// reaches a seam is a piece: it gives way to a sighting of the whole object, and only where there
// is none are pieces joined.

#include "server/tiling/matching.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

namespace boxcar {
namespace {

/// A box that ends within this share of a tile's side from a seam counts as cut by it.
constexpr float kSeamMargin = 1.0F / 64;
/// The least intersection over union of two sightings of one object.
constexpr double kAgreement = 0.5;
/// A piece is the rest of an object if this much of it lies within that object.
constexpr double kPieceWithin = 0.7;
/// Likewise for the smaller of two sightings that are both whole.
constexpr double kWholeWithin = 0.8;
constexpr int kCellsAlongTile = 4;

bool meet(const Corners& a, const Corners& b) {
  return a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
}

double intersection_over_union(const Footprint& a, const Footprint& b) {
  const double shared = a.within(b).area();
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

/// Finds the boxes near a box, without a look at the others.
class BoxGrid {
 public:
  BoxGrid(Size image, int cell, size_t boxes)
      : cell_(static_cast<float>(cell)),
        columns_(image.width / cell + 1),
        rows_(image.height / cell + 1),
        cells_(static_cast<size_t>(columns_) * rows_),
        last_search_(boxes) {}

  void add(int index, const Corners& box) {
    for_each_cell(box, [&](std::vector<int>& cell) { cell.push_back(index); });
  }

  /// Calls `visit(index)` once for each.
  template <class Visit>
  void for_each_near(const Corners& box, const Visit& visit) {
    ++searches_;
    for_each_cell(box, [&](const std::vector<int>& cell) {
      for (const int index : cell) {
        if (std::exchange(last_search_[index], searches_) != searches_) visit(index);
      }
    });
  }

 private:
  template <class Visit>
  void for_each_cell(const Corners& box, const Visit& visit) {
    const auto at = [&](float place, int cells) {
      return place > 0 ? static_cast<int>(std::min(place / cell_, static_cast<float>(cells - 1)))
                       : 0;
    };
    for (int y = at(box[1], rows_); y <= at(box[3], rows_); ++y) {
      for (int x = at(box[0], columns_); x <= at(box[2], columns_); ++x)
        visit(cells_[static_cast<size_t>(y) * columns_ + x]);
    }
  }

  float cell_;
  int columns_;
  int rows_;
  std::vector<std::vector<int>> cells_;
  std::vector<int> last_search_;
  int searches_ = 0;
};

class Matcher {
 public:
  Matcher(std::span<const TileSighting> sightings, Size image, int tile);

  std::vector<SightedObject> objects() &&;

 private:
  struct Extent {
    /// The box, with each cut side carried a little past its seam. Pieces then overlap even if
    /// their tiles do not.
    Corners reach{};
    bool is_piece = false;
    int group = -1;
  };
  struct Group {
    SightedObject object;  ///< It has no parts once it has been joined to another.
    std::vector<int> passes;

    bool has_pass(int pass) const { return std::ranges::count(passes, pass) > 0; }
  };
  struct Match {
    int group = -1;
    double agreement = 0;  ///< Under kAgreement, the sighting only lies within the group's.
  };

  Extent extent_of(const TileSighting& sighting, Size image) const;
  double agreement_of_pieces(int one, int other) const;
  std::optional<Match> compare(int index, int earlier) const;
  void place(int index);
  void join(int group, int other);

  std::span<const TileSighting> sightings_;
  float margin_;
  std::vector<Extent> extents_;
  std::vector<Group> groups_;
  BoxGrid parts_;
};

Matcher::Matcher(std::span<const TileSighting> sightings, Size image, int tile)
    : sightings_(sightings),
      margin_(std::max(kSeamMargin * static_cast<float>(tile), 2.0F)),
      parts_(image, std::max(tile / kCellsAlongTile, 1), sightings.size()) {
  extents_.reserve(sightings.size());
  for (const TileSighting& sighting : sightings) extents_.push_back(extent_of(sighting, image));
  std::vector<int> order(sightings.size());
  std::iota(order.begin(), order.end(), 0);
  // Ties go by place, so that the order in which the passes were read changes nothing.
  std::ranges::sort(order, {}, [&](int i) {
    const TileSighting& one = sightings[i];
    return std::tuple(extents_[i].is_piece, -one.score, one.view, one.row);
  });
  for (const int index : order) place(index);
}

Matcher::Extent Matcher::extent_of(const TileSighting& sighting, Size image) const {
  const Corners edges = {0, 0, static_cast<float>(image.width), static_cast<float>(image.height)};
  Extent extent{sighting.box};
  for (size_t side = 0; side < edges.size(); ++side) {
    const float outwards = side < 2 ? -1 : 1;
    const float seam = sighting.view[side];
    if (seam == edges[side] || (seam - sighting.box[side]) * outwards >= margin_) continue;
    extent.is_piece = true;
    extent.reach[side] = seam + outwards * margin_;
  }
  return extent;
}

double Matcher::agreement_of_pieces(int one, int other) const {
  const auto seen_by = [&](int piece, int viewer) {
    const auto [left, top, right, bottom] = sightings_[viewer].view;
    const Footprint view(Corners{left - margin_, top - margin_, right + margin_, bottom + margin_});
    const Footprint reach(extents_[piece].reach);
    if (!sightings_[piece].rotated_box) return reach.within(view);
    RotatedBox longer = *sightings_[piece].rotated_box;
    longer[longer[2] > longer[3] ? 2 : 3] += 4 * margin_;
    return Footprint(longer).within(reach).within(view);
  };
  return intersection_over_union(seen_by(one, other), seen_by(other, one));
}

std::optional<Matcher::Match> Matcher::compare(int index, int earlier) const {
  const TileSighting& one = sightings_[index];
  const TileSighting& other = sightings_[earlier];
  if (one.label_id != other.label_id || !meet(extents_[index].reach, extents_[earlier].reach))
    return std::nullopt;
  const int group = extents_[earlier].group;
  const bool piece_of_whole = extents_[index].is_piece && !extents_[earlier].is_piece;
  if (!piece_of_whole && groups_[group].has_pass(one.pass)) return std::nullopt;

  const Footprint own = one.footprint();
  const Footprint theirs = other.footprint();
  const double shared = own.within(theirs).area();
  const double smaller = piece_of_whole ? own.area() : std::min(own.area(), theirs.area());
  const double within = shared > 0 ? shared / smaller : 0;
  double agreement = 0;
  if (piece_of_whole) {
    // A piece that reaches far past a smaller object is no part of that.
    if (within < kPieceWithin || one.pass == other.pass) return std::nullopt;
    agreement = intersection_over_union(own, theirs.within(Footprint(one.view)));
  } else if (extents_[index].is_piece) {
    agreement = agreement_of_pieces(index, earlier);
  } else {
    agreement = intersection_over_union(own, theirs);
  }
  if (agreement < kAgreement && within < (extents_[index].is_piece ? kPieceWithin : kWholeWithin))
    return std::nullopt;
  return Match{group, agreement};
}

void Matcher::place(int index) {
  Extent& extent = extents_[index];
  std::vector<Match> matches;
  parts_.for_each_near(extent.reach, [&](int earlier) {
    if (const std::optional<Match> match = compare(index, earlier)) matches.push_back(*match);
  });
  std::ranges::sort(matches, {},
                    [](const Match& match) { return std::pair(-match.agreement, match.group); });
  const auto is_of_pieces = [&](int group) {
    return extents_[groups_[group].object.parts.front()].is_piece;
  };

  const bool is_new = matches.empty();
  extent.group = is_new ? static_cast<int>(groups_.size()) : matches.front().group;
  Group& group = is_new ? groups_.emplace_back() : groups_[extent.group];
  const bool is_part = is_new || is_of_pieces(extent.group);
  if (is_part || matches.front().agreement >= kAgreement) {
    group.passes.push_back(sightings_[index].pass);
    group.object.score = std::max(group.object.score, sightings_[index].score);
  }
  if (!is_part) return;
  group.object.parts.push_back(index);
  parts_.add(index, extent.reach);
  // A piece in the middle of an object links those on either side of it.
  for (const Match& match : matches) {
    const bool is_left = match.group != extent.group && !groups_[match.group].object.parts.empty();
    if (is_left && match.agreement >= kAgreement && is_of_pieces(match.group))
      join(extent.group, match.group);
  }
}

void Matcher::join(int group, int other) {
  Group& kept = groups_[group];
  Group& gone = groups_[other];
  if (std::ranges::any_of(gone.passes, [&](int pass) { return kept.has_pass(pass); })) return;
  for (const int part : gone.object.parts) extents_[part].group = group;
  kept.object.parts.insert(kept.object.parts.end(), gone.object.parts.begin(),
                           gone.object.parts.end());
  kept.passes.insert(kept.passes.end(), gone.passes.begin(), gone.passes.end());
  kept.object.score = std::max(kept.object.score, gone.object.score);
  gone = {};
}

std::vector<SightedObject> Matcher::objects() && {
  std::vector<SightedObject> objects;
  objects.reserve(groups_.size());
  for (Group& group : groups_) {
    if (group.object.parts.empty()) continue;
    std::ranges::stable_sort(group.object.parts, {}, [&](int i) { return -sightings_[i].score; });
    objects.push_back(std::move(group.object));
  }
  std::ranges::stable_sort(objects, std::greater(), &SightedObject::score);
  return objects;
}

}  // namespace

Footprint TileSighting::footprint() const {
  return (rotated_box ? Footprint(*rotated_box) : Footprint(box)).within(Footprint(view));
}

std::vector<SightedObject> match_sightings(std::span<const TileSighting> sightings, Size image,
                                           int tile) {
  return Matcher(sightings, image, tile).objects();
}

}  // namespace boxcar
