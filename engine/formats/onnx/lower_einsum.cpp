#include <algorithm>
#include <cctype>

#include "engine/formats/onnx/node_import.h"

namespace boxcar {
namespace {

/// A tensor with a letter for each axis.
struct Term {
  ValueId value;
  std::string axes;
};

/// The letters of `axes` that are among `others`, or with `among` false, that are not.
std::string letters(std::string axes, const std::string& others, bool among = true) {
  std::erase_if(axes, [&](char axis) { return (others.find(axis) != std::string::npos) != among; });
  return axes;
}

Shape places(const std::string& wanted, const std::string& axes) {
  Shape found;
  for (const char axis : wanted) found.push_back(static_cast<int64_t>(axes.find(axis)));
  return found;
}

class Einsum {
 public:
  explicit Einsum(NodeImport& node) : node_(node) {}

  /// Sums over the axes that `axes` lacks, and puts the rest in its order.
  Term arranged(const Term& term, const std::string& axes) {
    const std::string kept = letters(term.axes, axes);
    const std::string order = letters(axes, kept);
    ValueId x = term.value;
    if (kept != term.axes) {
      const Shape summed = places(letters(term.axes, axes, false), term.axes);
      x = node_.add(Reduce{.keep_axes = false}, {x, node_.list(summed)});
    }
    return {order == kept ? x : node_.add(Transpose{places(order, kept)}, {x}), order};
  }

  /// Keeps the axes that are among `needed`.
  Term product(const Term& a, const Term& b, const std::string& needed) {
    const std::string shared = letters(a.axes, b.axes);
    const std::string batch = letters(shared, needed);
    const std::string depth = letters(shared, needed, false);
    const std::string rows = letters(letters(a.axes, needed), shared, false);
    const std::string columns = letters(letters(b.axes, needed), shared, false);
    const std::string all = batch + rows + columns;
    const Term left = arranged(a, batch + rows + depth);
    const Term right = arranged(b, batch + depth + columns);
    if (depth.empty()) return {node_.add(Mul{}, {spread(left, all), spread(right, all)}), all};

    const ValueId y = node_.add(
        MatMul{}, {matrices(left, batch, rows, depth), matrices(right, batch, depth, columns)});
    const ValueId shape = node_.add(
        Concat{}, {node_.shape_of(y, 0, -2), extents(left, rows), extents(right, columns)});
    return {node_.add(Reshape{true}, {y, shape}), all};
  }

 private:
  ValueId spread(const Term& term, const std::string& axes) {
    return node_.add(Unsqueeze{},
                     {term.value, node_.list(places(letters(axes, term.axes, false), axes))});
  }

  ValueId extents(const Term& term, const std::string& axes) {
    return node_.add(Gather{}, {node_.shape_of(term.value), node_.list(places(axes, term.axes))});
  }

  ValueId matrices(const Term& term, const std::string& batch, const std::string& down,
                   const std::string& across) {
    const auto joined = [&](const std::string& axes) {
      return node_.add(Reduce{Reduce::Kind::kProduct}, {extents(term, axes), node_.list({0})});
    };
    const ValueId shape = node_.add(Concat{}, {extents(term, batch), joined(down), joined(across)});
    return node_.add(Reshape{true}, {term.value, shape});
  }

  NodeImport& node_;
};

}  // namespace

ValueIds lower_einsum(NodeImport& node) {
  std::string equation = node.attribute("equation").text;
  std::erase(equation, ' ');
  node.support_only(equation.find('.') == std::string::npos, "an ellipsis");
  const size_t arrow = equation.find("->");
  const std::string given = equation.substr(0, arrow);
  std::vector<Term> terms = {{node.input(0)}};
  for (const char axis : given) {
    if (axis == ',') {
      terms.push_back({node.input(terms.size())});
      continue;
    }
    require(std::isalpha(static_cast<unsigned char>(axis)) != 0, "its equation is ",
            quote(equation));
    node.support_only(terms.back().axes.find(axis) == std::string::npos, "a diagonal");
    terms.back().axes += axis;
  }

  std::string result;
  if (arrow != std::string::npos) {
    result = equation.substr(arrow + 2);
  } else {
    for (char axis = 'A'; axis <= 'z'; ++axis) {
      if (std::ranges::count(given, axis) == 1) result += axis;
    }
  }
  Einsum einsum(node);
  Term total = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = result;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].axes;
    total = einsum.product(total, terms[i], needed);
  }
  require(terms.size() == node.input_count() && letters(total.axes, result).size() == result.size(),
          "its equation ", quote(equation), " does not fit its inputs");
  return {einsum.arranged(total, result).value};
}

}  // namespace boxcar
