#include "engine/evaluation/voc_labels.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <pugixml.hpp>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "engine/evaluation/label_numbers.h"

namespace boxcar {
namespace {

double number_in(pugi::xml_node parent, const char* name) {
  const pugi::xml_node element = parent.child(name);
  require(!element.empty(), "<", parent.name(), "> has no <", name, ">");
  return with_context(cat("<", name, ">"), [&] {
    const double number = parse_label_number(element.child_value());
    require(std::abs(number) <= kMaxImageSide, number, " is beyond any photo's size");
    return number;
  });
}

/// LabelImg saves 0 where it could not read the photo's size.
Size size_in(pugi::xml_node size) {
  const auto side = [&](const char* name) {
    return *size.child_value(name) == '\0' ? 0 : static_cast<int>(number_in(size, name));
  };
  const Size found{side("height"), side("width")};
  return found.height > 0 && found.width > 0 ? found : Size{};
}

CocoBox around_turned(double x, double y, double width, double height, double radians) {
  const double cos = std::abs(std::cos(radians));
  const double sin = std::abs(std::sin(radians));
  const double across = width * cos + height * sin;
  const double down = width * sin + height * cos;
  return {x - across / 2, y - down / 2, across, down};
}

/// CVAT saves a rotated box as it was before it was turned, with the degrees in an attribute.
double rotation_of(pugi::xml_node object) {
  for (const pugi::xml_node attribute : object.child("attributes").children("attribute")) {
    if (std::string_view(attribute.child_value("name")) == "rotation") {
      return number_in(attribute, "value") * std::numbers::pi / 180;
    }
  }
  return 0;
}

CocoBox box_of(pugi::xml_node object) {
  const pugi::xml_node box = object.child("bndbox");
  if (const pugi::xml_node turned = object.child("robndbox"); box.empty() && !turned.empty()) {
    return around_turned(number_in(turned, "cx"), number_in(turned, "cy"), number_in(turned, "w"),
                         number_in(turned, "h"), number_in(turned, "angle"));
  }
  require(!box.empty(), "it has no <bndbox>");
  require(box.next_sibling("bndbox").empty(), "it has two <bndbox>; give each its own <object>");
  const double x = number_in(box, "xmin");
  const double y = number_in(box, "ymin");
  const double width = number_in(box, "xmax") - x;
  const double height = number_in(box, "ymax") - y;
  require(width >= 0, "<xmax> is less than <xmin>; they must be the box's right and left edges");
  require(height >= 0, "<ymax> is less than <ymin>; they must be the box's bottom and top edges");
  const double radians = rotation_of(object);
  if (radians == 0) return {x, y, width, height};
  return around_turned(x + width / 2, y + height / 2, width, height, radians);
}

bool is_difficult(pugi::xml_node object) {
  const std::string text = lower_case(object.child_value("difficult"));
  if (text == "1" || text == "true") return true;
  require(text.empty() || text == "0" || text == "false" || text == "unspecified",
          "<difficult> must be 0 or 1, and is ", quote(text));
  return false;
}

VocFile::Object read_object(pugi::xml_node element) {
  VocFile::Object object;
  object.name = element.child_value("name");
  require(!object.name.empty(), "it has no <name>");
  require(is_utf8(object.name), "its <name> is not UTF-8; save the file as UTF-8");
  object.box = box_of(element);
  object.difficult = is_difficult(element);
  return object;
}

/// XML has no way to write most control characters.
std::string xml_safe(const std::string& text) {
  std::string safe = valid_utf8(text);
  std::ranges::replace_if(
      safe, [](unsigned char letter) { return letter < ' '; }, ' ');
  return safe;
}

}  // namespace

VocFile parse_voc(std::string_view text) {
  pugi::xml_document document;
  const pugi::xml_parse_result parsed =
      document.load_buffer(text.data(), text.size(), pugi::parse_default | pugi::parse_trim_pcdata);
  if (!parsed) {
    const std::string_view before = text.substr(0, parsed.offset);
    fail(Code::kInvalidArgument, "line ", std::ranges::count(before, '\n') + 1,
         ": not valid XML: ", lower_case(parsed.description()));
  }
  const pugi::xml_node root = document.document_element();
  require(std::string_view(root.name()) == "annotation", "it starts with the element ",
          quote(root.name()),
          ", where Pascal VOC has 'annotation'; export the labels as Pascal VOC, YOLO or COCO");
  require(root.next_sibling("annotation").empty(), "it has two <annotation>; keep one");

  VocFile file;
  file.file_name = root.child_value("filename");
  file.file_name.erase(0, file.file_name.find_last_of("/\\") + 1);
  file.size = size_in(root.child("size"));
  // Only the root's own: a <part> within an object, such as a hand, is no object.
  for (const pugi::xml_node object : root.children("object")) {
    with_context(cat("object ", file.objects.size() + 1),
                 [&] { file.objects.push_back(read_object(object)); });
  }
  require(!file.objects.empty() || root.select_node(".//bndbox").node().empty(),
          "its boxes are not in <object> elements directly within <annotation>");
  return file;
}

std::string voc_text(const std::string& folder, const std::string& file_name, Size size,
                     const Detections& found) {
  pugi::xml_document document;
  const auto add = [](pugi::xml_node parent, const char* name, const auto& value) {
    parent.append_child(name).text().set(xml_safe(cat(value)).c_str());
  };
  const pugi::xml_node root = document.append_child("annotation");
  const auto open = [](pugi::xml_node parent, const char* name) {
    return parent.append_child(name);
  };
  add(root, "folder", folder);
  add(root, "filename", file_name);
  const pugi::xml_node sides = open(root, "size");
  add(sides, "width", size.width);
  add(sides, "height", size.height);
  add(sides, "depth", 3);
  add(root, "segmented", 0);
  for (size_t i = 0; i < found.size(); ++i) {
    // Within the photo, and at least a pixel long, since training code refuses a box of no area.
    const auto edges = [&](int axis, int64_t side) {
      const auto start = std::clamp<int64_t>(std::llround(found.boxes[i][axis]), 0, side - 1);
      return std::pair(
          start, std::clamp<int64_t>(std::llround(found.boxes[i][axis + 2]), start + 1, side));
    };
    const auto [left, right] = edges(0, size.width);
    const auto [top, bottom] = edges(1, size.height);
    const pugi::xml_node object = open(root, "object");
    add(object, "name", found.labels[i]);
    add(object, "pose", "Unspecified");
    add(object, "truncated", left == 0 || top == 0 || right == size.width || bottom == size.height);
    add(object, "difficult", 0);
    const pugi::xml_node box = open(object, "bndbox");
    add(box, "xmin", left);
    add(box, "ymin", top);
    add(box, "xmax", right);
    add(box, "ymax", bottom);
  }
  std::ostringstream text;
  document.save(text, "\t", pugi::format_indent | pugi::format_no_declaration);
  return text.str();
}

}  // namespace boxcar
