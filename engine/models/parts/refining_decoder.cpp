#include "engine/models/parts/refining_decoder.h"

#include "engine/models/parts/transformer.h"

namespace boxcar {

Queries first_queries(Layers& nn, const RefiningDecoder& decoder, const MapSequence& memory) {
  const ChosenCells cells = choose_cells(nn, memory, decoder.selection);
  const ValueId deltas = mlp(nn, decoder.first_box_head, cells.features, decoder.head_activation);
  const ValueId boxes = first_boxes(nn, decoder.first_box_head, cells, deltas);
  if (decoder.learned_queries.empty()) return {cells.features, boxes};

  const std::string name = decoder.learned_queries + ".weight";
  const Tensor table = nn.weights.take(name, 2);
  const int64_t count = decoder.selection.queries;
  require(count <= table.dim(0), "num_queries: the model learned ", table.dim(0), ", not ", count);
  const auto rows = table.values<const float>().first(count * table.dim(1));
  return {nn.graph.constant(name, Tensor::floats({1, count, table.dim(1)}, rows)), boxes};
}

Queries refine_queries(Layers& nn, const RefiningDecoder& decoder, const MapSequence& memory) {
  auto [x, boxes] = first_queries(nn, decoder, memory);
  for (const RefiningDecoder::Step& step : decoder.steps) {
    const ValueId positions = mlp(nn, decoder.position_head, boxes, decoder.head_activation);
    x = deformable_decoder_layer(nn, step.layer, decoder.layer, x, positions, boxes, memory);
    boxes =
        refined_boxes(nn, step.box_head, boxes, mlp(nn, step.box_head, x, decoder.head_activation));
  }
  return {nn.linear(decoder.classifier, x), boxes};
}

}  // namespace boxcar
