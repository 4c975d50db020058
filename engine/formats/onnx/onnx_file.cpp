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
  explicit ProtoSource(const InputFile& file) : file_(file) {}

  int Read(void* buffer, int size) override {
    const uint64_t count = std::min<uint64_t>(size, file_.size() - offset_);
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
  uint64_t offset_ = 0;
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
      const DType dtype = onnx_dtype(proto.data_type());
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

}  // namespace

OnnxFile read_onnx_file(const InputFile& file, const FindData& find_data) {
  require(file.size() < INT_MAX,
          "an ONNX file cannot be larger than 2 GiB; export it with external data");
  onnx::ModelProto model;
  ProtoSource stream(file);
  google::protobuf::io::CopyingInputStreamAdaptor blocks(&stream, 1 << 20);
  require(model.ParseFromZeroCopyStream(&blocks) && model.has_graph(), kDamaged);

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
