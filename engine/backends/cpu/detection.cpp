#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/selection.h"
#include "engine/backends/host/scored_boxes.h"
#include "engine/graph/ops/overlap_limits.h"

namespace boxcar::cpu {
namespace {

/// What survives of one image on one level. Only the best logits get anchors and are decoded.
Candidates propose(const Proposals& op, const simd::BoxLoops& loops, const Operands& io, int64_t n,
                   size_t level) {
  const TensorView& head = io.inputs[Proposals::kFirstLevel + level];
  const MapShape shape(head.shape());
  const float* cells = head.as<float>() + shape.offset(n, 0, 0);
  const auto per_cell = std::ssize(op.anchors[level]);

  std::vector<float> logits(shape.height * shape.width * per_cell);
  for (int64_t cell = 0; cell < shape.height * shape.width; ++cell) {
    for (int64_t a = 0; a < per_cell; ++a)
      logits[cell * per_cell + a] = cells[cell * shape.channels + a];
  }
  const std::vector<Ranked> best = top_k(loops, logits, op.pre_nms_top_n);

  const AnchorGrid anchors = op.grid(level, io.inputs[0].shape(), head.shape());
  std::vector<Box> boxes;
  std::vector<float> deltas;
  for (const Ranked& ranked : best) {
    boxes.push_back(anchors[static_cast<int>(ranked.index)]);
    const float* own =
        cells + ranked.index / per_cell * shape.channels + per_cell + ranked.index % per_cell * 4;
    deltas.insert(deltas.end(), own, own + 4);
  }
  const Extent size = size_of_image(io.inputs[1], n);
  loops.decode(op.coder, boxes.data(), deltas.data(), std::ssize(boxes), size.height, size.width,
               boxes.data());

  Candidates candidates;
  for (size_t i = 0; i < best.size(); ++i) {
    const float score = activate(op.objectness, best[i].value);
    if (boxes[i].at_least(op.smallest_side) && score >= op.score_threshold) {
      candidates.push_back({boxes[i], score});
    }
  }
  return suppress(loops, candidates, {op.nms_threshold, static_cast<size_t>(op.post_nms_top_n)});
}

/// Of a table with a row for each class: the boxes for which any score is above the threshold. Most
/// are not, and this finds that out a vector at a time.
std::vector<int> boxes_that_may_pass(const SelectBoxes& op, const simd::BoxLoops& loops,
                                     const Operands& io, int64_t n) {
  const TensorView& scores = io.inputs[SelectBoxes::kScores];
  const TensorView& given = io.inputs[SelectBoxes::kThresholds];
  const Thresholds thresholds{given.as<float>(), given.dim(1)};
  const int64_t count = scores.dim(2);
  std::vector<char> passes(count);
  for (int64_t label = 0; label < op.classes; ++label) {
    const float threshold = thresholds(n, label);
    const float* row = scores.as<float>() + (n * scores.dim(1) + label) * count;
    for (int64_t i = 0; (i += loops.find_above(row + i, count - i, threshold)) < count; ++i)
      passes[i] = 1;
  }
  std::vector<int> boxes;
  for (int i = 0; i < count; ++i) {
    if (passes[i] != 0) boxes.push_back(i);
  }
  return boxes;
}

Candidates candidates_of(const SelectBoxes& op, const simd::BoxLoops& loops, const Operands& io,
                         int n) {
  const host::ScoredBoxes scored(op, io.inputs);
  Candidates found;
  const auto consider = [&](int index) {
    if (const auto [box, score, label, row] = scored(n, index); label >= 0)
      found.push_back({box, score, label, row});
  };
  if (op.transposed && op.scoring == SelectBoxes::Scoring::kBestClass) {
    std::ranges::for_each(boxes_that_may_pass(op, loops, io, n), consider);
  } else if (const bool each_class = op.scoring == SelectBoxes::Scoring::kEachClass;
             !op.transposed && (each_class || op.scoring == SelectBoxes::Scoring::kBestClass)) {
    const TensorView& scores = io.inputs[SelectBoxes::kScores];
    const TensorView& given = io.inputs[SelectBoxes::kThresholds];
    const float lowest = Thresholds{given.as<float>(), given.dim(1)}.lowest(n);
    const int64_t columns = scores.dim(2);
    const int64_t count = scores.dim(1) * columns;
    const float* all = scores.as<float>() + n % scores.dim(0) * count;
    for (int64_t i = 0; (i += loops.find_above(all + i, count - i, lowest)) < count; ++i) {
      const int64_t row = i / columns;
      if (i % columns >= op.classes) continue;
      consider(static_cast<int>(each_class ? row * op.classes + i % columns : row));
      if (!each_class) i = (row + 1) * columns - 1;
    }
  } else {
    const int64_t count = op.candidates(io.inputs[SelectBoxes::kScores].shape());
    for (int index = 0; index < count; ++index) consider(index);
  }
  return found;
}

}  // namespace

Kernel make_kernel(const SelectBoxes& op, const Site& site) {
  const auto run = [op, loops = site.loops.boxes](const Operands& io) {
    parallel_for(io.outputs[0].dim(0), [&](int64_t n, int) {
      Candidates found = candidates_of(op, loops, io, static_cast<int>(n));
      if (op.nms_threshold) {
        found = suppress(loops, found,
                         {OverlapLimits::of(op, io.inputs)(n), static_cast<size_t>(op.capacity)});
      } else {
        sort_by_score(found);
      }
      write_detections(n, found, io);
    });
  };
  return fixed_kernel({site.loops.name("select_boxes"), run});
}

Kernel make_kernel(const Proposals& op, const Site& site) {
  const auto run = [op, loops = site.loops.boxes](const Operands& io) {
    const size_t levels = op.anchors.size();
    std::vector<Candidates> images(io.inputs[0].dim(0));
    std::vector<Candidates> found(images.size() * levels);
    parallel_for(std::ssize(found), [&](int64_t i, int) {
      found[i] = propose(op, loops, io, i / std::ssize(op.anchors), i % levels);
    });
    parallel_for(std::ssize(images), [&](int64_t n, int) {
      Candidates& all = images[n];
      for (size_t i = n * levels; i < (n + 1) * levels; ++i) {
        all.insert(all.end(), found[i].begin(), found[i].end());
      }
      sort_by_score(all);
      all.resize(std::min<size_t>(all.size(), op.post_nms_top_n));
    });
    write_regions(images, io);
  };
  return channels_last_kernel(op, fixed_kernel({site.loops.name("proposals"), run}));
}

Kernel make_kernel(const DecodeBoxes& op, const Site& site) {
  const auto run = [op, decode = site.loops.boxes.decode](const Operands& io) {
    const std::vector<int64_t> starts = region_starts(io.inputs[1]);
    const int64_t classes = io.outputs[0].dim(1);
    Box* boxes = io.outputs[0].as<Box>();
    for (int64_t n = 0; n < io.inputs[1].dim(0); ++n) {
      const Extent size = size_of_image(io.inputs[3], n);
      parallel_ranges(starts[n + 1] - starts[n], 4096 / classes, [&](int64_t first, int64_t end) {
        for (int64_t row = starts[n] + first; row < starts[n] + end; ++row) {
          std::fill_n(boxes + row * classes, classes, io.inputs[0].as<Box>()[row]);
        }
        const int64_t at = (starts[n] + first) * classes;
        decode(op.coder, boxes + at, io.inputs[2].as<float>() + 4 * at, (end - first) * classes,
               size.height, size.width, boxes + at);
      });
    }
  };
  return fixed_kernel({site.loops.name("decode_boxes"), run});
}

Kernel make_kernel(const BatchedNms& op, const Site& site) {
  const auto run = [op, loops = site.loops.boxes](const Operands& io) {
    const std::vector<int64_t> starts = region_starts(io.inputs[2]);
    parallel_for(io.inputs[2].dim(0), [&](int64_t n, int) {
      const NmsOptions options{OverlapLimits::of(op, io.inputs)(n),
                               static_cast<size_t>(op.capacity)};
      const Candidates candidates = class_candidates(op, io, n, starts[n], starts[n + 1]);
      write_detections(n, without_empty(suppress(loops, candidates, options)), io);
    });
  };
  return fixed_kernel({site.loops.name("nms"), run});
}

Kernel make_kernel(const NmsAcrossClasses& op, const Site& site) {
  const auto run = [op, loops = site.loops.boxes](const Operands& io) {
    parallel_for(io.inputs[0].dim(0), [&](int64_t n, int) {
      const Candidates found = read_detections(n, io);
      const NmsOptions options{op.nms_threshold, found.size(), /*within_groups=*/false};
      write_detections(n, suppress(loops, found, options), io);
    });
  };
  return fixed_kernel({site.loops.name("nms"), run});
}

}  // namespace boxcar::cpu
