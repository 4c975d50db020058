#include "engine/models/families/conditional_detr/conditional_detr.h"
#include "engine/models/families/deformable_detr/deformable_detr.h"
#include "engine/models/families/detectron2/detectron2.h"
#include "engine/models/families/detr/detr.h"
#include "engine/models/families/faster_rcnn/faster_rcnn.h"
#include "engine/models/families/fcos/fcos.h"
#include "engine/models/families/retinanet/retinanet.h"
#include "engine/models/families/rf_detr/rf_detr.h"
#include "engine/models/families/rt_detr/rt_detr.h"
#include "engine/models/families/ssd/ssd.h"
#include "engine/models/families/yolo/yolo.h"
#include "engine/models/families/yolos/yolos.h"

namespace boxcar {

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
      faster_rcnn::family(),
      detectron2::family(),
      rf_detr::family(),
      yolos::family(),
      conditional_detr::family(),
      deformable_detr::family(),
      deformable_detr::dino_family(),
      detr::family(),
      detr::original_family(),
      retinanet::family(),
      fcos::family(),
      ssd::family(),
      rt_detr::family(),
      rt_detr::authors_family(),
      yolo::family(),
  };
  return all;
}

}  // namespace boxcar
