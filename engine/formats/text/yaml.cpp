#include "engine/formats/text/yaml.h"

#include <yaml-cpp/anchor.h>
#include <yaml-cpp/emitterstyle.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <sstream>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "engine/formats/text/datum_builder.h"

namespace boxcar {
namespace {

/// Decimal only, as people mean it: 1e-5 is a number, and 010 is ten.
std::optional<double> number_in(std::string text) {
  const size_t first = text.starts_with('+') || text.starts_with('-') ? 1 : 0;
  if (text.find_first_of("0123456789.", first) != first) return std::nullopt;
  std::erase(text, '_');
  double value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data() + (text[0] == '+' ? 1 : 0), end, value);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return value;
}

Datum typed_scalar(const std::string& text) {
  const std::string lower = lower_case(text);
  if (lower == "true" || lower == "yes" || lower == "on") return Datum::boolean(true, text);
  if (lower == "false" || lower == "no" || lower == "off") return Datum::boolean(false, text);
  if (const std::optional<double> number = number_in(text)) return Datum::number(*number, text);
  return Datum::string(text);
}

/// yaml-cpp does not take a lone carriage return for the end of a line.
std::string with_line_feeds(std::string text) {
  if (text.find('\n') == std::string::npos && text.find('\0') == std::string::npos) {
    std::replace(text.begin(), text.end(), '\r', '\n');
  }
  return text;
}

/// YAML takes a no-break space for a letter, which changes a line's meaning in silence where it
/// indents or follows a key, a dash or a comma.
void refuse_no_break_spaces(const std::string& text) {
  std::istringstream lines(text);
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    const std::string before = line.substr(0, line.find("\u00a0"));
    if (before == line || before.find_first_of("#'\"") != std::string::npos) continue;
    require(before.find_first_not_of(" -") != std::string::npos && !before.ends_with(':') &&
                !before.ends_with(','),
            "line ", number, ": it has a no-break space (U+00A0); type plain spaces");
  }
}

const char* likely_cure(const std::string& text) {
  if (text.find("```") != std::string::npos) return "; remove Markdown's ``` lines";
  return text.find('\t') != std::string::npos ? "; indent with spaces, not tabs" : "";
}

class Events final : public YAML::EventHandler {
 public:
  const Datum& result() const { return builder_.result(); }
  int line() const { return line_; }

  void OnDocumentStart(const YAML::Mark&) override { ++documents_; }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (documents_ == 1) add(mark, anchor, {});  // A closing "---" starts an empty document.
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    const bool quoted = tag == "!" || tag == "tag:yaml.org,2002:str";
    add(mark, anchor, quoted ? Datum::string(text) : typed_scalar(text));
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    reach(mark);
    const auto found = anchors_.find(anchor);
    require(found != anchors_.end(), "an alias refers to the value that contains it");
    builder_.add(found->second);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    reach(mark);
    builder_.open_list();
    open_.push_back(anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    reach(mark);
    builder_.open_map();
    open_.push_back(anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  void reach(const YAML::Mark& mark) {
    line_ = mark.line + 1;
    require(documents_ == 1, "a second document starts here; keep one");
  }
  void add(const YAML::Mark& mark, YAML::anchor_t anchor, const Datum& value) {
    reach(mark);
    builder_.add(value);
    remember(anchor, value);
  }
  void close() {
    remember(open_.back(), builder_.close());
    open_.pop_back();
  }
  void remember(YAML::anchor_t anchor, const Datum& value) {
    if (anchor == YAML::NullAnchor) return;
    builder_.charge(value);
    anchors_[anchor] = value;
  }

  DatumBuilder builder_;
  std::map<YAML::anchor_t, Datum> anchors_;
  std::vector<YAML::anchor_t> open_;
  int documents_ = 0;
  int line_ = 1;
};

}  // namespace

Datum parse_yaml(const std::string& text) {
  std::istringstream stream(with_line_feeds(text));
  refuse_no_break_spaces(stream.str());
  Events events;
  try {
    YAML::Parser parser(stream);
    // After a stray comma yaml-cpp yields empty documents for ever.
    for (int documents = 0; parser.HandleNextDocument(events); ++documents) {
      require(documents < 8, "not valid YAML: a stray comma or bracket follows");
    }
  } catch (const YAML::Exception& error) {
    fail(Code::kInvalidArgument, "line ", error.mark.line + 1, ", column ", error.mark.column + 1,
         ": not valid YAML: ", quote(error.msg), likely_cure(text));
  } catch (const Error& error) {
    fail(error.code(), "line ", events.line(), ": ", error.what());
  }
  return events.result();
}

}  // namespace boxcar
