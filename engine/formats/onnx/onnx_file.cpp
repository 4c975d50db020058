#include "engine/formats/onnx/onnx_file.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <climits>

#include "engine/base/error.h"
#include "engine/formats/onnx/tensor_reader.h"

namespace boxcar {
namespace {

constexpr const char* kDamaged = "the ONNX file is cut off or damaged; export or copy it again";

class ProtoSource final : public google::protobuf::io::CopyingInputStream {
 public:
  ProtoSource(const InputFile& file, uint64_t start, uint64_t end)
      : file_(file), offset_(start), end_(end) {}

  int Read(void* buffer, int size) override {
    const uint64_t count = std::min<uint64_t>(size, end_ - offset_);
    try {
      file_.read(offset_, {static_cast<std::byte*>(buffer), count});
    } catch (const Error&) {
      return -1;
    }
    offset_ += count;
    return static_cast<int>(count);
  }

 private:
  const InputFile& file_;
  uint64_t offset_;
  uint64_t end_;
};

bool is_own_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

/// Protobuf's limit of 100 nested messages bounds its recursion.
class GraphReader {
 public:
  GraphReader(const FindData& find_data, std::set<std::string>& unsupported)
      : tensors_(find_data), unsupported_(unsupported) {}

  OnnxGraph read(onnx::GraphProto& proto) {
    OnnxGraph graph;
    if (proto.sparse_initializer_size() > 0) unsupported_.insert("sparse tensors");
    for (onnx::TensorProto& tensor : *proto.mutable_initializer()) {
      require(graph.initializers.emplace(tensor.name(), read(tensor)).second,
              "two initializers are named ", quote(tensor.name()));
    }
    for (const onnx::ValueInfoProto& input : proto.input()) graph.inputs.push_back(read(input));
    for (const onnx::ValueInfoProto& output : proto.output()) graph.outputs.push_back(read(output));
    for (onnx::NodeProto& node : *proto.mutable_node()) graph.nodes.push_back(read(node));
    return graph;
  }

 private:
  template <class Work>
  void noting_unsupported(const Work& work) {
    try {
      work();
    } catch (const Error& error) {
      if (error.code() != Code::kUnsupported) throw;
      unsupported_.insert(error.what());
    }
  }

  Tensor read(onnx::TensorProto& proto) {
    Tensor tensor = Tensor::zeros({0});
    noting_unsupported([&] {
      const DType dtype = constant_dtype(proto.data_type());
      tensor = with_context("tensor " + quote(proto.name()),
                            [&] { return tensors_.read(proto, dtype); });
    });
    return tensor;
  }

  Port read(const onnx::ValueInfoProto& proto) {
    Port port{proto.name()};
    if (!proto.type().has_tensor_type()) {
      if (proto.type().value_case() != onnx::TypeProto::VALUE_NOT_SET) {
        unsupported_.insert("values that are not tensors");
      }
      return port;
    }
    const onnx::TypeProto::Tensor& type = proto.type().tensor_type();
    if (type.elem_type() != 0)
      noting_unsupported([&] { port.dtype = onnx_dtype(type.elem_type()); });
    if (!type.has_shape()) return port;
    port.shape.emplace();
    for (const auto& axis : type.shape().dim()) {
      port.shape->push_back(axis.has_dim_value() ? std::max<int64_t>(axis.dim_value(), kAny)
                                                 : kAny);
    }
    return port;
  }

  OnnxNode read(onnx::NodeProto& proto) {
    OnnxNode node{
        proto.name(),
        is_own_domain(proto.domain()) ? proto.op_type() : proto.domain() + "." + proto.op_type(),
        {proto.input().begin(), proto.input().end()},
        {proto.output().begin(), proto.output().end()}};
    for (onnx::AttributeProto& from : *proto.mutable_attribute()) {
      OnnxAttribute& to = node.attributes[from.name()];
      to.integers.assign(from.ints().begin(), from.ints().end());
      to.reals.assign(from.floats().begin(), from.floats().end());
      if (from.type() == onnx::AttributeProto::INT) to.integers = {from.i()};
      if (from.type() == onnx::AttributeProto::FLOAT) to.reals = {from.f()};
      to.text = from.s();
      if (from.has_t()) to.tensor = read(*from.mutable_t());
      if (from.has_g()) to.graph = std::make_shared<const OnnxGraph>(read(*from.mutable_g()));
    }
    return node;
  }

  TensorReader tensors_;
  std::set<std::string>& unsupported_;
};

onnx::ModelProto parse(const InputFile& file, uint64_t start, uint64_t bytes) {
  require(bytes < INT_MAX,
          "an ONNX file cannot be larger than 2 GiB; export it with external data");
  onnx::ModelProto model;
  ProtoSource stream(file, start, start + bytes);
  google::protobuf::io::CopyingInputStreamAdaptor blocks(&stream, 1 << 20);
  require(model.ParseFromZeroCopyStream(&blocks) && model.has_graph(), kDamaged);
  return model;
}

/// Calls `take` for each item, and keeps those for which it returns false.
template <class Items, class Take>
void take_from(Items& items, const Take& take) {
  Items kept;
  for (auto& item : items) {
    if (!take(item)) *kept.Add() = std::move(item);
  }
  items.Swap(&kept);
}

}  // namespace

OnnxParts take_onnx_apart(const OnnxSource& source) {
  const InputFile file(source.path);
  onnx::ModelProto model = parse(file, 0, file.size());
  const FindData find_data = [&](const std::string& location) {
    require(source.data_files.contains(location), "the file has changed since it was read");
    return source.data_files.at(location);
  };
  TensorReader reader(find_data);
  OnnxParts parts;
  const auto take = [&](onnx::TensorProto& tensor, const std::string& name) {
    const TensorType type{constant_dtype(tensor.data_type()),
                          {tensor.dims().begin(), tensor.dims().end()}};
    if (type.dtype == DType::kF32) {
      parts.floats[name] = reader.read(tensor, type.dtype);
    } else if (tensor.data_location() == onnx::TensorProto::EXTERNAL) {
      const bool bytes = tensor.data_type() == onnx::TensorProto::INT8;
      tensor.set_raw_data(reader.read_external(tensor, bytes ? type.elements() : type.bytes()));
      tensor.clear_data_location();
      tensor.clear_external_data();
    }
    return type.dtype == DType::kF32;
  };
  onnx::GraphProto& graph = *model.mutable_graph();
  take_from(*graph.mutable_initializer(),
            [&](onnx::TensorProto& tensor) { return take(tensor, tensor.name()); });
  take_from(*graph.mutable_node(), [&](onnx::NodeProto& node) {
    node.clear_doc_string();
    node.mutable_unknown_fields()->Clear();  // Newer exporters keep a stack trace with each.
    return node.op_type() == "Constant" && node.output_size() == 1 && node.attribute_size() == 1 &&
           node.attribute(0).has_t() &&
           take(*node.mutable_attribute(0)->mutable_t(), node.output(0));
  });
  graph.clear_value_info();
  parts.graph = model.SerializeAsString();
  return parts;
}

OnnxFile read_onnx_file(const InputFile& file, const FindData& find_data, uint64_t start,
                        std::optional<uint64_t> bytes) {
  onnx::ModelProto model = parse(file, start, bytes.value_or(file.size()));
  OnnxFile onnx;
  for (const onnx::OperatorSetIdProto& set : model.opset_import()) {
    if (is_own_domain(set.domain())) onnx.opset = set.version();
  }
  require(model.opset_import_size() > 0, kDamaged);
  for (const auto& entry : model.metadata_props()) onnx.metadata[entry.key()] = entry.value();
  onnx.graph = GraphReader(find_data, onnx.unsupported).read(*model.mutable_graph());
  return onnx;
}

}  // namespace boxcar
