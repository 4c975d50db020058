#include "engine/models/families/detectron2/detectron2.h"
#include "engine/models/families/detr/detr.h"
#include "engine/models/families/faster_rcnn/faster_rcnn.h"
#include "engine/models/families/retinanet/retinanet.h"
#include "engine/models/families/yolo/yolo.h"

namespace boxcar {

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
      faster_rcnn::family(), detectron2::family(), detr::family(),
      retinanet::family(),   yolo::family(),
  };
  return all;
}

}  // namespace boxcar
