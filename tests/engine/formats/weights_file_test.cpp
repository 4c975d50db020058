#include "engine/models/checkpoint/weights_file.h"

#include <sys/stat.h>

#include <chrono>
#include <thread>

#include "tests/engine/formats/sample_files.h"
#include "tests/support/errors.h"

namespace boxcar::samples {
namespace {

using testing::ElementsAre;

auto reading(const std::string& bytes) {
  return [bytes] { read_bytes(bytes); };
}

std::string file_of(const std::string& pickled_tensor) {
  return zip_file(dict({{"w", pickled_tensor}}));
}

TEST(StoredTensor, ThatReachesOutsideItsDataIsRefusedByName) {
  constexpr int64_t kHuge = int64_t{1} << 62U;
  for (const std::string& wrong :
       {tensor({7}, {1}), tensor({6}, {1}, 1), tensor({2}, {1}, -1), tensor({2}, {-1}, 1),
        tensor({5}, {kHuge}), tensor({2, 2}, {kHuge, kHuge})}) {
    EXPECT_THAT(reading(file_of(wrong)), FailsWith("tensor 'w': it reaches outside its data"));
  }
}

TEST(StoredTensor, WithAnImpossibleShapeIsRefused) {
  for (const std::string& wrong :
       {tensor({-1}, {1}), tensor({2, 3}, {1}), tensor({1L << 40, 1L << 40}, {0, 0})}) {
    EXPECT_THAT(reading(file_of(wrong)), FailsWith("shape"));
  }
}

TEST(StoredTensor, CannotExpandASmallFileIntoGigabytes) {
  EXPECT_THAT(reading(file_of(tensor({1L << 32}, {0}))), FailsWith("16 times the file's size"));
}

TEST(TorchZip, WhosePickleUnpacksToFarMoreThanTheFileIsRefused) {
  EXPECT_THAT(reading(zip_file(repeated("N0", 1'000'000) + "N", ZIP_CM_DEFLATE)),
              FailsWith("of Python objects"));
}

TEST(TorchZip, WithAChangedValueFailsItsChecksum) {
  std::string file = file_of(tensor());
  file[file.find(six_floats()) + 5] = 1;
  EXPECT_THAT(reading(file), FailsWith("'a/data/0' fails its checksum"));
}

TEST(TorchZip, ThatLacksAStorageOrIsBigEndianIsRefused) {
  const std::string pickle = dict({{"w", tensor()}}) + ".";
  EXPECT_THAT(reading(zip_of({{"a/data.pkl", pickle}})), FailsWith("'w': its data is missing"));
  EXPECT_THAT(reading(zip_of({{"a/data.pkl", pickle}, {"a/byteorder", "big"}})),
              FailsWith("big-endian"));
}

TEST(Safetensors, WhoseHeaderDoesNotFitItsDataIsRefused) {
  const auto entry = [](const char* name, const char* shape, const char* offsets) {
    return cat('"', name, R"(":{"dtype":"F32","shape":)", shape, R"(,"data_offsets":)", offsets,
               '}');
  };
  const Entries cases = {
      {entry("w", "[7]", "[0,24]"), "does not fit its data"},
      {entry("w", "[5]", "[0,20]"), "too long"},
      {entry("w", "[5]", "[4,24]"), "gaps"},
      {entry("w", "[6]", "[0,24]") + "," + entry("v", "[6]", "[0,24]"), "overlap"},
      {entry("w", "[3]", "[0,12]") + "," + entry("w", "[3]", "[12,24]"), "appears twice"},
      {entry("w", "[6]", "[24,0]"), "tensor 'w'"},
      {"\"w\":" + repeated("[", 100'000), "nested over 32 deep"},
  };
  for (const auto& [entries, message] : cases) {
    EXPECT_THAT(reading(safetensors_file("{" + entries + "}")), FailsWith(message));
  }
}

TEST(WeightsFile, ThatIsANamedPipeIsRefusedWithoutWaiting) {
  const ScratchFile pipe;
  ASSERT_EQ(mkfifo(pipe.path().c_str(), 0600), 0);
  EXPECT_THAT([&] { read_weights_file(pipe.path()); }, FailsWith("not a regular file"));
}

TEST(ChangingFile, LeavesLoadedWeightsAlone) {
  for (const std::string& bytes : {file_of(tensor()), safetensors_file()}) {
    const ScratchFile file;
    file.write(bytes);
    const Checkpoint read = read_weights_file(file.path());
    file.write("");
    EXPECT_THAT(values_of(read), ElementsAre(0, 1, 2, 3, 4, 5));
  }
}

/// Reads "old" and "old" in two steps, and has `change` run between them the first time.
std::string read_across(const std::function<void(const ScratchFile&)>& change) {
  const ScratchFile file;
  file.write("oldold");
  std::string seen;
  read_unchanged(file.path(), [&](const InputFile& input) {
    const bool first = seen.empty();
    seen = input.text(0, 3);
    if (first) change(file);
    seen += input.text(3, 3);
  });
  return seen;
}

TEST(ChangingFile, IsReadAgainWhenOverwrittenShortenedOrReplaced) {
  EXPECT_EQ(read_across([](const ScratchFile& file) { file.write("newnew"); }), "newnew");
  EXPECT_EQ(read_across([](const ScratchFile& file) { file.write("ne"); }), "ne");
  const auto replace = [](const ScratchFile& file) {
    const ScratchFile other;
    other.write("newnew");
    std::filesystem::rename(other.path(), file.path());
  };
  EXPECT_EQ(read_across(replace), "newnew");
}

TEST(ChangingFile, IsReadToItsEndWhenOnlyDeleted) {
  EXPECT_EQ(read_across([](const ScratchFile& file) { std::filesystem::remove(file.path()); }),
            "oldold");
}

TEST(ChangingFile, IsWaitedForWhileItIsStillBeingWritten) {
  const std::string bytes = file_of(tensor());
  const ScratchFile file;
  file.write(bytes.substr(0, 100));
  std::jthread writer;
  Checkpoint read;
  read_unchanged(file.path(), [&](const InputFile& input) {
    if (!writer.joinable()) {
      writer = std::jthread([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        std::ofstream(file.path(), std::ios::app) << bytes.substr(100);
      });
    }
    read = read_weights(input);
  });
  EXPECT_THAT(values_of(read), ElementsAre(0, 1, 2, 3, 4, 5));
}

}  // namespace
}  // namespace boxcar::samples
