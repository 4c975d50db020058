#include "engine/formats/pytorch/pickle.h"

#include <sstream>

#include "tests/engine/formats/sample_files.h"
#include "tests/support/errors.h"

namespace boxcar::samples {
namespace {

using testing::ElementsAre;

Pickle unpickle(const std::string& bytes) {
  std::stringbuf input(bytes);
  return Pickle(input);
}

auto unpickling(const std::string& bytes) {
  return [bytes] { unpickle(bytes); };
}

auto reading(const std::string& pickled) {
  return [pickled] { read_bytes(legacy_file(pickled)); };
}

TEST(Pickle, ACallBecomesARecordOfWhatWouldBeCalled) {
  const Pickle pickle = unpickle(
      "\x80\x02"
      "cos\nmkdir\n" +
      text("folder") + "\x85R.");
  EXPECT_EQ(pickle.root().class_path(), "os.mkdir");
  EXPECT_EQ(pickle.root().argument(0).text, "folder");
}

TEST(Pickle, IntegersOfEveryWidthKeepTheirSign) {
  const Pickle pickle = unpickle("(K\xffM\xff\xffJ\xfe\xff\xff\xff\x8a\x01\x80\x8a\x00I-7\n"s +
                                 integer(1L << 40) + "t.");
  std::vector<int64_t> values;
  for (const Pickled* item : pickle.root().items) values.push_back(item->integer);
  EXPECT_THAT(values, ElementsAre(255, 65535, -2, -128, 0, -7, 1L << 40));
}

TEST(Pickle, MalformedInputIsCalledDamaged) {
  for (const std::string& bytes :
       {""s, "."s, "K"s, "t."s, "h\x05."s,
        "(K\x01"
        "d."s,
        "K\x01K\x02"
        "a."s,
        "\x80\x09N."s, "\x01"s, "N(\x85."s, "Ix\n."s, "c" + repeated("a", 2000)}) {
    EXPECT_THAT(unpickling(bytes), FailsWith("damaged")) << quote(bytes);
  }
}

TEST(Pickle, AFalseLengthClaimsNoMemory) {
  EXPECT_THAT(unpickling("\x8d" + bytes_of(uint64_t{1} << 60U) + "abc"), FailsWith("cut off"));
}

TEST(Pickle, AnEndlessRunOfStepsIsRefused) {
  EXPECT_THAT(unpickling("N" + repeated("20", 2'500'000) + "."), FailsWith("Python objects"));
}

// Python 2 pickles an OrderedDict as a call with a list of pairs.
TEST(Pickle, PythonTwosOrderedDictIsAMapping) {
  const std::string pairs = "](](U\x01w" + tensor() + "ee";
  const Checkpoint read = read_bytes(legacy_file("ccollections\nOrderedDict\n" + pairs + "\x85R"));
  EXPECT_THAT(values_of(read), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST(Pickle, OneListOfPairsCannotFillMemoryWithMappings) {
  const std::string pairs =
      "NN\x86q\x01"
      "0](" +
      repeated("h\x01", 100'000) + "e\x85q\x02";
  const std::string calls = repeated("h\x03h\x02R0", 10'000);
  EXPECT_THAT(unpickling("ccollections\nOrderedDict\nq\x03" + pairs + calls + "."),
              FailsWith("Python objects"));
}

TEST(Pickle, DeepNestingAndCyclesBesideTheWeightsDoNoHarm) {
  const std::string deep = "N" + repeated("\x85", 200'000);
  const std::string cycle =
      "]q\x01h\x01"
      "a";
  const Checkpoint read = read_bytes(
      legacy_file(dict({{"deep", deep}, {"cycle", cycle}, {"model", dict({{"w", tensor()}})}})));
  EXPECT_THAT(values_of(read), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST(Pickle, AModuleThatContainsItselfIsRefused) {
  const std::string state =
      dict({{"_parameters", dict({{"w", tensor()}})}, {"_modules", dict({{"me", "h\x01"}})}});
  EXPECT_THAT(reading("cmine\nNet\n)\x81q\x01" + state + "b"), FailsWith("nested over 64 deep"));
}

TEST(Pickle, ADetectorWithoutTensorsIsNoModel) {
  const std::string hollow = module({{"rpn", module({})}, {"roi_heads", module({})}});
  EXPECT_THAT(reading(tensor() + "0" + hollow), FailsWith("it holds no model weights"));
}

TEST(Pickle, SharedModulesThatMultiplyPathsAreRefused) {
  std::string pickled = module({}, {{"w", tensor()}}) + "q\x01";
  for (int i = 0; i < 40; ++i) pickled += "0" + module({{"a", "h\x01"}, {"b", "h\x01"}}) + "q\x01";
  EXPECT_THAT(reading(pickled), FailsWith("far more modules"));
}

}  // namespace
}  // namespace boxcar::samples
