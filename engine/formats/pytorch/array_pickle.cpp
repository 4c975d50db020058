#include "engine/formats/pytorch/array_pickle.h"

#include <cstring>
#include <vector>

#include "engine/base/error.h"
#include "engine/formats/file_stream.h"
#include "engine/formats/pytorch/modules.h"
#include "engine/formats/pytorch/pickle.h"
#include "engine/formats/pytorch/pickled_array.h"
#include "engine/formats/stored_tensor.h"

namespace boxcar {
namespace {

Encoding encoding_of(const std::string& code) {
  if (code == "f2") return Encoding::kF16;
  if (code == "f4") return Encoding::kF32;
  if (code == "f8") return Encoding::kF64;
  if (code.find_first_of("iub") == 0) return Encoding::kInteger;
  fail(Code::kUnsupported, "its type is NumPy's ", quote(code),
       "; save the model in float32 or float16");
}

const Pickled* weights_in(const Pickled& root) {
  // "blobs" is Caffe2's, whose weights are read so that their error can name them.
  for (const char* key : {"model", "blobs"}) {
    if (root[key].keyed) return &root[key];
  }
  return &root;
}

}  // namespace

NamedTensors read_array_pickle(const InputFile& file) {
  FileStream stream(file);
  const Pickle pickle(stream);
  const Pickled& weights = *weights_in(pickle.root());

  // Arrays can share their bytes and their names, so a small file could ask for endless work.
  WalkBudget budget;
  uint64_t total = 0;
  std::vector<StoredTensor> stored;
  std::vector<const Pickled*> storages;
  for (size_t i = 0; i < weights.entries(); ++i) {
    if (!weights.key(i).is_string() || !is_array(weights.value(i))) continue;
    const std::string name = budget.step("", weights.key(i).text);
    with_context("tensor " + quote(name), [&] {
      const PickledArray array = describe_array(weights.value(i));
      const Storage storage{storages.size(), byte_count(*array.data)};
      total += storage.bytes + array.data->argument(0).text.size();
      require(total <= 16 * file.size(),
              "it repeats other tensors' data, as no trained model does");
      storages.push_back(array.data);
      stored.push_back(
          {name, encoding_of(dtype_code(*array.dtype)), storage, 0, array.shape, array.strides});
    });
  }
  if (stored.empty()) {
    fail(Code::kUnsupported,
         "this is a plain Python pickle, not a file from torch.save; save the model with "
         "torch.save(model.state_dict(), PATH)");
  }
  return read_tensors(stored, file.size(), [&](const Storage& storage, std::span<std::byte> bytes) {
    std::memcpy(bytes.data(), bytes_of(*storages[storage.position]).data(), bytes.size());
  });
}

}  // namespace boxcar
