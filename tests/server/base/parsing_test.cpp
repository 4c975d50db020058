#include "server/base/parsing.h"

#include "tests/support/errors.h"

namespace boxcar {
namespace {

TEST(Parsing, SizesAndTimesTakeUnits) {
  EXPECT_EQ(parse_bytes("1234"), 1234);
  EXPECT_EQ(parse_bytes("1.5 KiB"), 1536);
  EXPECT_EQ(parse_bytes("2Gi"), size_t{2} << 30U);
  EXPECT_EQ(parse_bytes("64mb"), 64'000'000);
  EXPECT_EQ(parse_duration("30"), Seconds(30));
  EXPECT_EQ(parse_duration("250ms"), Seconds(0.25));
  EXPECT_EQ(parse_duration("2m"), Seconds(120));
}

TEST(Parsing, AWrongValueIsRefusedWithWhatWasExpected) {
  for (const char* wrong : {"", "-1", "nan", "inf", "1e30", "3 furlongs", "0x10"}) {
    SCOPED_TRACE(wrong);
    EXPECT_THAT([&] { parse_bytes(wrong); }, FailsWith("such as 64MiB"));
    EXPECT_THAT([&] { parse_duration(wrong); }, FailsWith("such as 20ms"));
    EXPECT_THAT([&] { parse_number(wrong, 0, 1); }, FailsWith("from 0 to 1"));
    EXPECT_THAT([&] { parse_integer(wrong, 0, 9); }, FailsWith("from 0 to 9"));
    EXPECT_THAT([&] { parse_switch(wrong); }, FailsWith("true or false"));
  }
}

}  // namespace
}  // namespace boxcar
