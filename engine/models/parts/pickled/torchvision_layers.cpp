#include "engine/models/parts/pickled/torchvision_layers.h"

#include <cmath>

#include "engine/models/parts/anchors.h"
#include "engine/models/parts/pickled/stock_backbones.h"

namespace boxcar {
namespace {

/// Before torchvision 0.13, these convolutions stood alone and not in a sequence.
void expect_pyramid_block(const PickledLayer& layer) {
  if (layer.is({"Conv2d"})) return layer.expect_conv();
  layer.expect_conv_norm("");
}

}  // namespace

void expect_backbone_with_fpn(const PickledLayer& backbone, const Settings& found) {
  backbone.expect({"BackboneWithFPN"});
  if (const Datum* flags = found.find("replace_stride_with_dilation")) {
    const std::vector<Datum>& dilated = flags->as_list();
    expect_stock_resnet(backbone["body"],
                        {dilated[0].as_bool(), dilated[1].as_bool(), dilated[2].as_bool()});
  } else {
    expect_stock_mobilenet(backbone["body"]);
  }

  const PickledLayer fpn = backbone["fpn"];
  fpn.expect({"FeaturePyramidNetwork"});
  for (const char* list : {"inner_blocks", "layer_blocks"}) {
    for (const PickledLayer& block : fpn[list].children()) expect_pyramid_block(block);
  }
  const PickledLayer extra = fpn["extra_blocks"];
  extra.expect({"LastLevelMaxPool", "LastLevelP6P7"});
  if (extra.is({"LastLevelMaxPool"})) return;
  extra["p6"].expect_conv(2);
  extra["p7"].expect_conv(2);
  const Shape p6 = extra["p6"].weight_shape();
  extra.expect_value("use_P5", p6[0] == p6[1] ? 1 : 0);
}

// The generator works its anchors out when it is made, and then never reads `sizes` again.
void expect_anchors_as_stated(const PickledLayer& generator, const Settings& found) {
  generator.expect({"AnchorGenerator"});
  // What could not be read is the user's to give.
  if (found.find("anchor_sizes") == nullptr || found.find("aspect_ratios") == nullptr) return;
  const Datum used = generator.attribute("cell_anchors");
  if (used.is_null()) return;  // Older releases make them on the first image.
  const Datum sizes = generator.attribute("sizes");
  const Datum ratios = generator.attribute("aspect_ratios");
  const auto is_as_stated = [&](size_t level) {
    if (level >= sizes.as_list().size() || level >= ratios.as_list().size()) return false;
    const std::vector<float> sides = parse_positives(sizes.as_list()[level]);
    const std::vector<float> shapes = parse_positives(ratios.as_list()[level]);
    const std::vector<Datum>& rows = used.as_list()[level].as_list();
    if (rows.size() != sides.size() * shapes.size()) return false;
    const std::vector<Box> stated = torchvision_anchors(sides, shapes);
    // A model that has run in bfloat16 keeps them to 8 bits.
    const auto near = [](const Datum& corner, double expected) {
      return std::abs(corner.as_number() - expected) <= std::abs(expected) / 256;
    };
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::vector<Datum>& row = rows[i].as_list();
      const Box& box = stated[i];
      if (row.size() != 4 || !near(row[0], box.x1) || !near(row[1], box.y1) ||
          !near(row[2], box.x2) || !near(row[3], box.y2)) {
        return false;
      }
    }
    return true;
  };
  for (size_t level = 0; level < used.as_list().size(); ++level) {
    if (is_as_stated(level)) continue;
    generator.refuse("its sizes and aspect_ratios are not those of the cell_anchors that it uses");
  }
}

void expect_group_norm(const PickledLayer& norm, double groups) {
  norm.expect({"GroupNorm"});
  norm.expect_value("num_groups", groups);
  norm.expect_value("eps", 1e-5);
  norm.expect_value("affine", 1);
}

void expect_box_coder(const PickledLayer& coder) {
  coder.expect({"BoxCoder"});
  coder.expect_value("bbox_xform_clip", BoxCoder::kLargestLogScale);
}

}  // namespace boxcar
