#include "engine/models/checkpoint/model_yaml.h"

#include <string>
#include <utility>
#include <vector>

#include "tests/support/errors.h"

namespace boxcar {
namespace {

using Cases = std::vector<std::pair<std::string, std::string>>;

Datum value_of(const std::string& yaml) {
  return *parse_model_yaml("format: 1\nlabels: " + yaml).settings.find("labels");
}

std::string with_line_ends(const std::string& text, const std::string& end) {
  std::string changed;
  for (const char c : text) changed += c == '\n' ? end : std::string(1, c);
  return changed;
}

std::string as_utf16(const std::string& ascii) {
  std::string wide = "\xff\xfe";
  for (const char c : ascii) wide += {c, '\0'};
  return wide;
}

TEST(ModelYaml, ReadsTheSameHoweverAnEditorSavedIt) {
  const std::string plain = "format: 1\nlabels:\n  - a b\n  - c\nmin_size: 640\n";
  for (const std::string& text :
       {plain, "\xef\xbb\xbf" + plain, with_line_ends(plain, "\r\n"), with_line_ends(plain, "\r"),
        with_line_ends(plain, " \t\n\n"), with_line_ends(plain, "  # why\n"),
        as_utf16(with_line_ends(plain, "\r\n")), "---\n" + plain + "...\n", plain + "---\n",
        plain.substr(0, plain.size() - 1),
        std::string(R"({"min_size": 640, "labels": ["a b", "c"], "format": 1.0})")}) {
    const Settings settings = parse_model_yaml(text).settings;
    EXPECT_EQ(settings.all().size(), 2) << quote(text);
    EXPECT_EQ(settings.find("labels")->to_string(), R"(["a b", c])") << quote(text);
    EXPECT_EQ(settings.find("min_size")->as_number(), 640) << quote(text);
  }
}

TEST(ModelYaml, NumbersAreDecimalHoweverTheyAreSpelt) {
  const std::vector<std::pair<std::string, double>> cases = {
      {"1e-5", 1e-5}, {"1.0E-05", 1e-5}, {".5", 0.5}, {"+5.", 5},
      {"-2", -2},     {"1_000", 1000},   {"010", 10}};
  for (const auto& [text, number] : cases) EXPECT_EQ(value_of(text).as_number(), number) << text;
}

TEST(ModelYaml, WhatOnlyResemblesANumberIsNotTakenForOne) {
  for (const char* text : {"0,5", "50%", "800px", "1.2.3", "'5'", ".nan", "inf", "1e999", "-"}) {
    EXPECT_THROW(value_of(text).as_number(), Error) << text;
  }
}

TEST(ModelYaml, ALabelKeepsItsSpelling) {
  const Datum labels = value_of("[no, On, 007, 1e3, 1.10, None, 'null', žlutý, 猫]");
  std::vector<std::string> texts;
  for (const Datum& label : labels.as_list()) texts.push_back(label.as_string());
  EXPECT_THAT(
      texts, testing::ElementsAre("no", "On", "007", "1e3", "1.10", "None", "null", "žlutý", "猫"));
}

TEST(ModelYaml, ANoBreakSpaceMayStandInALabelOrAComment) {
  EXPECT_EQ(value_of("[5\u00a0kg]\n# note:\u00a0x").as_list()[0].as_string(), "5\u00a0kg");
}

TEST(ModelYaml, TakesTheTuplesAndAliasesThatPyYamlDumps) {
  EXPECT_EQ(
      value_of("!!python/tuple\n- &id001 !!python/tuple\n  - 0.5\n  - 1\n- *id001").to_string(),
      "[[0.5, 1], [0.5, 1]]");
}

TEST(ModelYaml, AMistakeIsNamedWithItsCure) {
  const Cases cases = {
      {"", "start it with the line `format: 1`"},
      {"min_size: 640", "start it with the line `format: 1`"},
      {"format: 2\nnovelty: 1", "upgrade Boxcar"},
      {"format: one", "format: expected 1, got 'one'"},
      {"format: '1'", "no quotes around numbers"},
      {"```yaml\nformat: 1\n```", "remove Markdown's"},
      {"format: “1”", "no quotes around numbers"},
      {"format: 1\n“min_size”: 640", "unknown setting '“min_size”'; did you mean 'min_size'?"},
      {"format: 1\nmin_size:\u00a0640", "line 2: it has a no-break space"},
      {"format: 1\nlabels:\n\u00a0 - a", "line 3: it has a no-break space"},
      {"format: 1\nlabels: [a,\u00a0b]", "line 2: it has a no-break space"},
      {"format:1", "a space after the colon"},
      {"format: 1\nmin_sise: 640", "unknown setting 'min_sise'; did you mean 'min_size'?"},
      {"format: 1\nweight: a.pth", "did you mean 'weights'?"},
      {"format: 1\nweights: [a, b]", "weights: expected text"},
      {"format: 1\nmin_size: 1\nmin_size: 2", "line 3: the key 'min_size' appears twice"},
      {"format: 1\nlabels:\n\t- a", "indent with spaces"},
      {"format: 1\nlabels: [a, b", "not valid YAML"},
      {"format: 1\nlabels: [caf\xe9]", "save the file as UTF-8"},
      {"format: 1\n---\nmin_size: 1", "line 3: a second document"},
      {"{format: 1},", "not valid YAML"},
      {"<!DOCTYPE html>\n<html>", "HTML page"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
  };
  for (const auto& mistake : cases) {
    EXPECT_THAT([&] { parse_model_yaml(mistake.first); }, FailsWith(mistake.second));
  }
}

TEST(ModelYaml, NestingAndAliasesAreBounded) {
  EXPECT_THAT([] { value_of(std::string(40, '[') + std::string(40, ']')); }, FailsWith("nested"));
  EXPECT_THROW(value_of(std::string(20'000, '[')), Error);
  EXPECT_THAT([] { value_of("&a [*a]"); }, FailsWith("refers to the value that contains it"));
  std::string doubling = "\n- &a0 [1, 1]";
  for (int i = 0; i < 25; ++i) doubling += cat("\n- &a", i + 1, " [*a", i, ", *a", i, "]");
  EXPECT_THAT([&] { value_of(doubling); }, FailsWith("expands to over"));
}

TEST(Overrides, AreYamlAndTheLastForAKeyWins) {
  const GivenSettings given = parse_overrides(
      {"min_size=1", "labels=[a=b, c]", "min_size = 2", "fixed_size=null", "weights=epoch=3.ckpt"});
  EXPECT_EQ(given.settings.find("min_size")->as_number(), 2);
  EXPECT_EQ(given.settings.find("labels")->to_string(), R"(["a=b", c])");
  EXPECT_TRUE(given.settings.find("fixed_size")->is_null());
  EXPECT_EQ(given.weights, "epoch=3.ckpt");
}

TEST(Overrides, AMistakeIsQuotedWithItsCure) {
  const Cases cases = {{"min_size", "--set 'min_size': expected KEY=VALUE"},
                       {"=5", "expected KEY=VALUE"},
                       {"min_size=", "write null to mean none"},
                       {"min-size=5", "did you mean 'min_size'?"},
                       {"labels=[a", "is a bracket left open?"}};
  for (const auto& mistake : cases) {
    EXPECT_THAT([&] { parse_overrides({mistake.first}); }, FailsWith(mistake.second));
  }
}

}  // namespace
}  // namespace boxcar
