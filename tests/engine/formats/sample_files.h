#pragma once

#include <gtest/gtest.h>
#include <zip.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "engine/models/checkpoint/weights_file.h"

// Small weights files, written byte by byte so that a test can make them wrong in any way. The
// pytest files beside this one check the readers on files that the frameworks wrote.
namespace boxcar::samples {

using namespace std::string_literals;

/// A file of its own, deleted afterwards.
class ScratchFile {
 public:
  ScratchFile() : path_(testing::TempDir() + "boxcar-" + std::to_string(std::random_device()())) {}
  ~ScratchFile() { std::filesystem::remove(path_); }
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  const std::string& path() const { return path_; }
  void write(const std::string& bytes) const { std::ofstream(path_, std::ios::binary) << bytes; }

 private:
  std::string path_;
};

inline Checkpoint read_bytes(const std::string& bytes) {
  const ScratchFile file;
  file.write(bytes);
  return read_weights(InputFile(file.path()));
}

template <class Number>
std::string bytes_of(Number value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

inline std::string repeated(const std::string& text, size_t count) {
  std::string all;
  for (size_t i = 0; i < count; ++i) all += text;
  return all;
}

// Pieces of a pickle.
inline std::string text(const std::string& value) {
  return "X" + bytes_of(static_cast<uint32_t>(value.size())) + value;
}
inline std::string integer(int64_t value) { return "\x8a\x08" + bytes_of(value); }
inline std::string integers(const std::vector<int64_t>& values) {
  std::string tuple = "(";
  for (const int64_t value : values) tuple += integer(value);
  return tuple + "t";
}

using Entries = std::vector<std::pair<std::string, std::string>>;

inline std::string dict(const Entries& entries) {
  std::string pickled = "}(";
  for (const auto& [key, value] : entries) pickled += text(key) + value;
  return pickled + "u";
}
inline std::string object(const Entries& attributes) {
  return "cmine\nThing\n)\x81" + dict(attributes) + "b";
}
inline std::string module(const Entries& children, const Entries& parameters = {},
                          Entries attributes = {}) {
  attributes.insert(attributes.end(),
                    {{"_modules", dict(children)}, {"_parameters", dict(parameters)}});
  return object(attributes);
}

/// Every file here has one storage: the floats 0 to 5.
inline std::string six_floats() {
  std::string bytes;
  for (const float value : {0.F, 1.F, 2.F, 3.F, 4.F, 5.F}) bytes += bytes_of(value);
  return bytes;
}

inline std::string tensor(const std::vector<int64_t>& shape = {2, 3},
                          const std::vector<int64_t>& strides = {3, 1}, int64_t offset = 0) {
  return "ctorch._utils\n_rebuild_tensor_v2\n((" + text("storage") + "ctorch\nFloatStorage\n" +
         text("0") + text("cpu") + integer(6) + "tQ" + integer(offset) + integers(shape) +
         integers(strides) + "\x89}tR";
}

inline std::string legacy_file(const std::string& pickled) {
  return "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\x02M\xe9\x03.\x80\x02}."s +
         "\x80\x02" + pickled + ".\x80\x02]" + text("0") + "a." + bytes_of(uint64_t{6}) +
         six_floats();
}

inline std::string zip_of(const Entries& entries, int method = ZIP_CM_STORE) {
  const ScratchFile file;
  zip_t* archive = zip_open(file.path().c_str(), ZIP_CREATE, nullptr);
  for (const auto& [name, bytes] : entries) {
    zip_source_t* source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
    const zip_int64_t index = zip_file_add(archive, name.c_str(), source, 0);
    zip_set_file_compression(archive, index, method, 0);
    zip_file_set_mtime(archive, index, 1'600'000'000, 0);
  }
  EXPECT_EQ(zip_close(archive), 0);
  return InputFile(file.path()).text(0, ~size_t{0});
}

inline std::string zip_file(const std::string& pickled, int method = ZIP_CM_STORE) {
  return zip_of({{"a/data.pkl", "\x80\x02" + pickled + "."},
                 {"a/byteorder", "little"},
                 {"a/data/0", six_floats()}},
                method);
}

inline constexpr const char* kSixFloatsHeader =
    R"({"w":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]}})";

inline std::string safetensors_file(const std::string& header = kSixFloatsHeader,
                                    const std::string& data = six_floats()) {
  return bytes_of(uint64_t{header.size()}) + header + data;
}

inline std::vector<float> values_of(const Checkpoint& checkpoint, const std::string& name = "w") {
  const std::span<float> values = checkpoint.weights.at(name).values<float>();
  return {values.begin(), values.end()};
}

/// A copy with one to three bytes changed, dropped or put in, or with a run of bytes moved.
inline std::string mutated(std::string bytes, std::mt19937& random) {
  for (size_t edits = 1 + random() % 3; edits > 0; --edits) {
    const size_t at = random() % bytes.size();
    const size_t from = random() % bytes.size();
    const size_t kind = random() % 8;
    if (kind < 2) bytes[at] = static_cast<char>(bytes[at] ^ 1 << from % 8);
    if (kind == 2) bytes[at] = static_cast<char>(from);
    if (kind == 3) bytes[at] = "\0\x7f\x80\xff"[from % 4];
    if (kind == 4) bytes[at] = bytes[from];
    if (kind == 5) bytes.erase(at, 1);
    if (kind == 6) bytes.insert(at, 1, bytes[from]);
    if (kind == 7) bytes.insert(at, bytes.substr(from, 12));
  }
  return bytes;
}

}  // namespace boxcar::samples
