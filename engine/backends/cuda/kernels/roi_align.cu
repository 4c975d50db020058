// A thread for each pack of channels of each bin, so that a warp reads whole pixels.

#include "engine/backends/cuda/kernels/indexing.cuh"
#include "engine/backends/cuda/kernels/regions.cuh"

namespace boxcar::cuda {
namespace {

/// The two cells that a sample lies between, along one axis.
struct Between {
  __device__ Between(float position, int extent)
      : inside(position >= -1 && position <= static_cast<float>(extent)) {
    position = inside ? fminf(fmaxf(position, 0), static_cast<float>(extent - 1)) : 0;
    low = static_cast<int>(position);
    high = std::min(low + 1, extent - 1);
    fraction = position - static_cast<float>(low);
  }

  bool inside;
  int low;
  int high;
  float fraction;
};

template <int kCount>
__device__ Pack<kCount> pool(const RoiRule& rule, const Maps& map, float scale, const Box& box,
                             int image, const Maps::Place& bin) {
  const RoiBins down = rule.bins(box.y1, box.y2, scale);
  const RoiBins across = rule.bins(box.x1, box.x2, scale);
  Pack<kCount> sums = {};
  const auto add = [&](int y, int x, float weight) {
    const Pack<kCount> cell = map.data.pack<kCount>(map.offset(image, bin.c, y, x));
    for (int c = 0; c < kCount; ++c) sums.of[c] = fmaf(cell.of[c], weight, sums.of[c]);
  };
  for (int i = 0; i < down.samples; ++i) {
    const Between y(down.position(bin.y, i), map.height);
    for (int j = 0; j < across.samples && y.inside; ++j) {
      const Between x(across.position(bin.x, j), map.width);
      if (!x.inside) continue;
      add(y.low, x.low, (1 - y.fraction) * (1 - x.fraction));
      add(y.low, x.high, (1 - y.fraction) * x.fraction);
      add(y.high, x.low, y.fraction * (1 - x.fraction));
      add(y.high, x.high, y.fraction * x.fraction);
    }
  }
  const float share =
      1 / fmaxf(static_cast<float>(down.samples) * static_cast<float>(across.samples), 1);
  for (float& sum : sums.of) sum *= share;
  return sums;
}

struct LevelsJob {
  RoiRule rule;
  const Box* boxes;
  RegionCounts regions;
  Maps y;
  int count = 0;
  Maps levels[kMostLevels];
  float scales[kMostLevels];
};

template <int kCount>
struct PoolFromLevels : LevelsJob {
  __device__ void operator()(int index) const {
    const Maps::Place bin = y.place(index * kCount);
    const int image = regions.image_of(bin.n);
    const Box box = boxes[bin.n];
    const int level = image >= 0 ? rule.level_of(box) : count;
    y.data.set_pack(index * kCount, level < count ? pool<kCount>(rule, levels[level], scales[level],
                                                                 box, image, bin)
                                                  : Pack<kCount>{});
  }
};

struct IndexedJob {
  RoiRule rule;
  Maps x;
  float scale;
  const Box* boxes;
  const int64_t* images;
  int64_t batch;
  Maps y;
  Fault* fault;
};

template <int kCount>
struct PoolIndexed : IndexedJob {
  __device__ void operator()(int index) const {
    const Maps::Place bin = y.place(index * kCount);
    const int64_t image = images[bin.n];
    const Box box = boxes[bin.n];
    const auto near = [&](float corner) {
      return fabsf(corner * scale) < IndexedRoiAlign::kMostCells;
    };
    const bool sound =
        image >= 0 && image < batch && near(box.x1) && near(box.y1) && near(box.x2) && near(box.y2);
    if (!sound) *fault = Fault::kBox;
    y.data.set_pack(
        index * kCount,
        sound ? pool<kCount>(rule, x, scale, box, static_cast<int>(image), bin) : Pack<kCount>{});
  }
};

}  // namespace

void enqueue(const RoiAlign& op, const Operands& io, Stream& stream) {
  LevelsJob job{op.rule(), io.inputs[0].as<Box>(), RegionCounts(io.inputs[1]), io.outputs[0]};
  bool packs = job.y.takes_packs();
  for (const float scale : op.scales) {
    job.levels[job.count] = io.inputs[RoiAlign::kFirstLevel + job.count];
    packs = packs && job.levels[job.count].takes_packs();
    job.scales[job.count++] = scale;
  }
  for_each_pack<PoolFromLevels>(stream, io.outputs[0].type.elements(), packs, job);
}

void enqueue(const IndexedRoiAlign& op, const Operands& io, Stream& stream) {
  const IndexedJob job{op.pool.rule(),
                       io.inputs[0],
                       op.pool.scales[0],
                       io.inputs[1].as<Box>(),
                       io.inputs[2].as<int64_t>(),
                       io.inputs[0].dim(0),
                       io.outputs[0],
                       stream.fault()};
  for_each_pack<PoolIndexed>(stream, io.outputs[0].type.elements(),
                             job.x.takes_packs() && job.y.takes_packs(), job);
}

}  // namespace boxcar::cuda
