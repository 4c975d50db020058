#include "engine/formats/pytorch/torch_file.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "engine/base/error.h"
#include "engine/formats/file_stream.h"
#include "engine/formats/pytorch/pickled_tensor.h"

namespace boxcar {
namespace {

constexpr std::string_view kBigEndian =
    "it was saved on a big-endian machine; save it as safetensors there";

/// The folder that holds data.pkl, with its slash. Other zip files are refused as what they are.
std::string checkpoint_folder(const std::vector<std::string>& names) {
  const auto find = [&](std::string_view file) {
    return std::find_if(names.begin(), names.end(), [&](const std::string& name) {
      return std::string_view(name).substr(name.rfind('/') + 1) == file;
    });
  };
  if (find("constants.pkl") != names.end() || find("archive_format") != names.end()) {
    fail(Code::kUnsupported, "this is ",
         find("constants.pkl") != names.end() ? "a TorchScript archive" : "a torch.export archive",
         ", but Boxcar needs no export; give it the best.pt that training wrote, or "
         "torch.save(model.state_dict(), PATH). A model that it does not build is served from an "
         "ONNX export instead (docs/onnx.md)");
  }
  const auto pickle = find("data.pkl");
  if (pickle == names.end()) {
    fail(Code::kUnsupported, "this is a zip archive, but not one from torch.save",
         names.empty() ? "" : " (it holds " + quote(join_some(names, 3)) + ")",
         "; unpack it if the weights are inside");
  }
  return pickle->substr(0, pickle->rfind('/') + 1);
}

std::string read_entry(ZipArchive& archive, const ZipArchive::Entry& entry, uint64_t most) {
  if (entry.bytes > most) {
    fail(Code::kTooLarge, "it holds ", format_bytes(entry.bytes),
         " of Python objects; save the model's state_dict() on its own");
  }
  std::string bytes(entry.bytes, '\0');
  archive.read(entry.index, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace

TorchFile::TorchFile(const InputFile& file, FileFormat format) : file_(file) {
  if (format == FileFormat::kTorchZip) {
    open_zip();
  } else {
    open_legacy();
  }
}

void TorchFile::open_zip() {
  ZipArchive& archive = archive_.emplace(file_);
  folder_ = checkpoint_folder(archive.names());
  const uint64_t most = std::min<uint64_t>(kMaxPickleBytes, 100 * file_.size());
  if (const auto order = archive.find(folder_ + "byteorder")) {
    if (read_entry(archive, *order, most) == "big") fail(Code::kUnsupported, kBigEndian);
  }
  const auto entry = archive.find(folder_ + "data.pkl");
  require(entry.has_value(), "its zip directory is damaged; copy or download it again");
  std::stringbuf bytes(read_entry(archive, *entry, most), std::ios::in);
  pickle_.emplace(bytes);
}

// Five pickles (a magic number, a version, the machine, the object, the storages' keys), and then
// each storage as its count of elements and the elements.
void TorchFile::open_legacy() {
  FileStream stream(file_);
  for (int i = 0; i < 3; ++i) {
    const Pickle preamble(stream);
    const Pickled& little = preamble.root()["little_endian"];
    if (!little.is_none() && little.integer == 0) fail(Code::kUnsupported, kBigEndian);
  }
  pickle_.emplace(stream);
  const Pickle keys(stream);

  std::map<std::string_view, const Pickled*> ids;
  for (const Pickled& object : pickle_->objects()) {
    if (is_storage(object)) ids.emplace(object.argument(2).text, &object);
  }
  uint64_t position = stream.position();
  for (const Pickled* key : keys.root().items) {
    const auto id = ids.find(key->text);
    require(id != ids.end(), "its list of storages is damaged; copy or download it again");
    uint64_t count = 0;
    file_.read(position, std::as_writable_bytes(std::span(&count, 1)));
    position += sizeof count;
    const size_t element_size = storage_element_size(*id->second);
    require(position <= file_.size() && count <= (file_.size() - position) / element_size &&
                count == static_cast<uint64_t>(id->second->argument(4).integer),
            "the file is cut off or damaged; copy or download it again");
    storages_[key->text] = {position, count * element_size};
    position += count * element_size;
  }
}

Storage TorchFile::locate(const std::string& key) const {
  if (!archive_) {
    if (const auto found = storages_.find(key); found != storages_.end()) return found->second;
  } else if (const auto entry = archive_->find(folder_ + "data/" + key)) {
    return {entry->index, entry->bytes};
  }
  fail(Code::kInvalidArgument, "its data is missing; copy or download the file again");
}

NamedTensors TorchFile::read(const std::vector<NamedObject>& tensors) {
  std::vector<StoredTensor> stored;
  for (const NamedObject& tensor : tensors) {
    with_context("tensor " + quote(tensor.name), [&] {
      PickledTensor described = describe_tensor(*tensor.object);
      described.stored.name = tensor.name;
      described.stored.storage = locate(described.storage_key);
      stored.push_back(std::move(described.stored));
    });
  }
  return read_tensors(stored, file_.size(),
                      [&](const Storage& storage, std::span<std::byte> bytes) {
                        if (archive_) return archive_->read(storage.position, bytes);
                        file_.read(storage.position, bytes);
                      });
}

}  // namespace boxcar
