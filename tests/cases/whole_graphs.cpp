#include "tests/cases/whole_graphs.h"

#include <future>

#include "engine/backends/reference/reference_backend.h"
#include "engine/graph/builder.h"
#include "engine/runtime/executor.h"
#include "tests/support/difference.h"
#include "tests/support/random.h"

namespace boxcar {
namespace {

Shape input_shape(int64_t images) { return {images, 16, 8, 12}; }

struct Net : GraphBuilder {
  ValueId list(const Shape& values) { return constant("list", Tensor::list(values)); }
  ValueId conv(ValueId from, int64_t filters, int kernel, int groups = 1) {
    const Tensor weight = random.weight({filters, shape(from)[1] / groups, kernel, kernel});
    const ValueId sums =
        node("conv", Conv{{1, kernel / 2}, groups},
             {from, constant("weight", weight), constant("bias", random.uniform({filters}))});
    return node("silu", Activate{Activation::kSilu}, {sums});
  }
  ValueId sum(ValueId a, ValueId b) { return node("sum", Add{.same_shape = true}, {a, b}); }
  ValueId pool(ValueId from) { return node("pool", MaxPool{3, {1, 1}}, {from}); }
  ValueId join(ValueIds parts, int64_t axis = 1) {
    return node("join", Concat{axis}, std::move(parts));
  }
  ValueIds split(ValueId from, const Shape& extents, int64_t axis = 1) {
    return nodes("split", Split{axis, std::ssize(extents)}, {from, list(extents)});
  }
  ValueId reshape(ValueId from, const Shape& to) {
    return node("reshape", Reshape{}, {from, list(to)});
  }
  ValueId turn(ValueId from) { return node("turn", Transpose{{0, 1, 3, 2}}, {from}); }

  Random random;
  ValueId x = input("x", f32(input_shape(2)));
};

std::vector<Tensor> run(const CompiledModel& model, const Tensor& x, Arena& arena) {
  const auto write = [&](const TensorView& input) { copy_elements(x, input); };
  return execute(model, *model.plan({x.shape()}, 1), {write}, arena);
}

}  // namespace

Graph yolo_parts() {
  Net net;
  ValueIds block = net.split(net.conv(net.x, 32, 1), {16, 16});
  for (int i = 0; i < 2; ++i)
    block.push_back(net.sum(block.back(), net.conv(net.conv(block.back(), 8, 3), 16, 3)));
  const ValueId fine = net.conv(net.join(block), 24, 1);

  ValueIds pooled = {net.conv(net.node("shrink", MaxPool{2, {2}}, {fine}), 16, 1)};
  for (int i = 0; i < 3; ++i) pooled.push_back(net.pool(pooled.back()));
  const ValueId coarse = net.conv(net.join(pooled), 32, 1);
  const ValueId enlarged =
      net.node("enlarge", Interpolate{},
               {coarse, net.constant("scales", floats({4}, {1, 1, 2, 2})), net.list({})});
  const ValueId neck = net.conv(net.conv(net.join({enlarged, fine}), 56, 3, 56), 64, 1);

  const ValueIds heads = net.split(net.reshape(neck, {0, 2, 32, 96}), {8, 8, 16}, 2);
  const ValueId weights = net.node("weights", Softmax{},
                                   {net.node("scores", MatMul{}, {net.turn(heads[0]), heads[1]})});
  const ValueId seen =
      net.reshape(net.node("attend", MatMul{}, {heads[2], net.turn(weights)}), {0, 32, 8, 12});
  const ValueId cells = net.join({net.reshape(net.conv(seen, 8, 1), {0, 8, -1}),
                                  net.reshape(net.conv(coarse, 8, 1), {0, 8, -1})},
                                 2);
  return std::move(net).finish({cells});
}

Graph tangled_graph(int seed) {
  Net net;
  for (int skipped = 0; skipped < 101 * seed; ++skipped) net.random.between(0, 1);
  ValueIds maps = {net.x};
  const auto pick = [&] {
    const int last = static_cast<int>(maps.size()) - 1;
    return maps[net.random.between(std::max(last - 3, 0), last)];
  };
  // Most widths keep a part aligned, and some do not.
  const auto width = [&] { return std::array{8, 16, 8, 24, 4, 6}[net.random.between(0, 5)]; };
  for (int step = 0; step < 14; ++step) {
    const ValueId from = pick();
    const int64_t channels = net.shape(from)[1];
    const int64_t first = width();
    switch (net.random.between(0, channels > first ? 9 : 6)) {
      case 0:
        maps.push_back(net.conv(from, first, 1 + 2 * (step % 2)));
        break;
      case 1:
        maps.push_back(net.sum(from, net.conv(pick(), channels, 1)));
        break;
      case 2:
        maps.push_back(step % 2 == 0 ? net.pool(from) : net.node("abs", Unary{}, {from}));
        break;
      case 3:
        maps.push_back(net.node("product", Mul{},
                                {net.conv(from, channels, 3, static_cast<int>(channels)), from}));
        break;
      case 4:
        maps.push_back(net.reshape(
            net.join(net.split(net.reshape(from, {0, 0, -1}), {32, 64}, 2), 2), {0, 0, 8, 12}));
        break;
      case 5:
      case 6:
        maps.push_back(channels < 50 ? net.join({from, pick(), maps.back()})
                                     : net.conv(from, first, 1));
        break;
      case 7:
        maps.push_back(
            net.node("slice", Slice{},
                     {from, net.list({first}), net.list({channels}), net.list({1}), net.list({})}));
        break;
      default:
        for (const ValueId part : net.split(from, {first, channels - first})) maps.push_back(part);
    }
  }
  const ValueId last = net.conv(net.join({pick(), pick()}), 8, 1);
  return std::move(net).finish({last, maps.back()});
}

std::string check_graph(const std::shared_ptr<const Backend>& backend, const Graph& graph,
                        int64_t images, float tolerance) {
  const CompiledModel tested(graph, backend, 1);
  const CompiledModel reference(graph, make_reference_backend(), 1);
  Arena on_device;
  Arena on_host;
  Random random;
  for (int round = 0; round < 3; ++round) {
    const Tensor x = random.uniform(input_shape(images));
    const std::vector<Tensor> actual = run(tested, x, on_device);
    const std::vector<Tensor> expected = run(reference, x, on_host);
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::string found = difference(actual[i], expected[i], tolerance);
      if (!found.empty()) return cat("run ", round, ", output ", i, ": ", found);
    }
  }
  return "";
}

std::string check_two_threads(const std::shared_ptr<const Backend>& backend, const Graph& graph) {
  const CompiledModel model(graph, backend, 1);
  Random random;
  const auto rounds_for = [&](const Tensor& x) {
    Arena first;
    return [&model, x, alone = run(model, x, first)[0]] {
      Arena arena;
      std::string found;
      for (int round = 0; round < 10 && found.empty(); ++round)
        found = difference(run(model, x, arena)[0], alone, 0);
      return found;
    };
  };
  const auto one = rounds_for(random.uniform(input_shape(2)));
  auto other = std::async(std::launch::async, rounds_for(random.uniform(input_shape(2))));
  const std::string found = one();
  return found + other.get();
}

}  // namespace boxcar
