#include "engine/base/datum.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <iomanip>
#include <utility>

#include "engine/base/error.h"

namespace boxcar {
namespace {

std::string shortest_text(double value) {
  std::array<char, 32> text{};
  char* const last = text.data() + text.size();
  const bool whole = std::abs(value) < 1e15 && value == std::floor(value);
  return {text.data(), whole ? std::to_chars(text.data(), last, static_cast<int64_t>(value)).ptr
                             : std::to_chars(text.data(), last, value).ptr};
}

std::string yaml_string(const std::string& text) {
  const bool plain = !text.empty() && std::isalpha(static_cast<unsigned char>(text[0])) != 0 &&
                     std::all_of(text.begin(), text.end(),
                                 [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
  if (plain && text != "null" && text != "Null" && text != "NULL") return text;
  const std::string escaped = quote(cat(std::quoted(text)), std::string::npos);
  return escaped.substr(1, escaped.size() - 2);
}

}  // namespace

Datum Datum::boolean(bool value, std::string text) {
  Datum datum;
  datum.kind_ = Kind::kBool;
  datum.number_ = value ? 1 : 0;
  datum.text_ = !text.empty() ? std::move(text) : value ? "true" : "false";
  return datum;
}

Datum Datum::number(double value, std::string text) {
  Datum datum;
  datum.kind_ = Kind::kNumber;
  datum.number_ = value;
  datum.text_ = text.empty() ? shortest_text(value) : std::move(text);
  return datum;
}

Datum Datum::string(std::string value) {
  Datum datum;
  datum.kind_ = Kind::kString;
  datum.text_ = std::move(value);
  return datum;
}

Datum Datum::list(std::vector<Datum> items) {
  Datum datum;
  datum.kind_ = Kind::kList;
  datum.items_ = std::move(items);
  return datum;
}

Datum Datum::map(std::vector<std::string> keys, std::vector<Datum> values) {
  Datum datum;
  datum.kind_ = Kind::kMap;
  datum.keys_ = std::move(keys);
  datum.items_ = std::move(values);
  return datum;
}

Datum Datum::numbers(const std::vector<double>& values) {
  Datum datum = list({});
  for (const double value : values) datum.items_.push_back(number(value));
  return datum;
}

Datum Datum::strings(const std::vector<std::string>& values) {
  Datum datum = list({});
  for (const std::string& value : values) datum.items_.push_back(string(value));
  return datum;
}

void Datum::mismatch(std::string_view expected) const {
  fail(Code::kInvalidArgument, "expected ", expected, ", got ", quote(to_string(), 80));
}

bool Datum::as_bool() const {
  if (kind_ != Kind::kBool) mismatch("true or false");
  return number_ != 0;
}

double Datum::as_number() const {
  if (!is_number() || !std::isfinite(number_)) mismatch("a number");
  return number_;
}

double Datum::as_number(double least, double most) const {
  if (!is_number() || !(number_ >= least && number_ <= most)) {
    mismatch(cat("a number from ", shortest_text(least), " to ", shortest_text(most)));
  }
  return number_;
}

int64_t Datum::as_int(int64_t least, int64_t most) const {
  const bool whole = is_number() && std::abs(number_) < 1e18 && number_ == std::floor(number_);
  const auto value = whole ? static_cast<int64_t>(number_) : 0;
  if (!whole || value < least || value > most) {
    mismatch(cat("a whole number from ", least, " to ", most));
  }
  return value;
}

const std::string& Datum::as_string() const {
  if (is_null() || is_list() || is_map()) mismatch("text");
  return text_;
}

const std::vector<Datum>& Datum::as_list() const {
  if (!is_list()) mismatch("a list");
  return items_;
}

const std::vector<std::string>& Datum::keys() const {
  if (!is_map()) mismatch("a mapping");
  return keys_;
}

const Datum* Datum::find(std::string_view key) const {
  const auto found = std::find(keys().begin(), keys_.end(), key);
  return found == keys_.end() ? nullptr : &items_[found - keys_.begin()];
}

std::string Datum::to_string() const {
  if (is_null()) return "null";
  if (kind_ == Kind::kString) return yaml_string(text_);
  if (!is_list() && !is_map()) return text_;
  std::vector<std::string> parts;
  parts.reserve(items_.size());
  for (size_t i = 0; i < items_.size(); ++i) {
    parts.push_back((is_map() ? yaml_string(keys_[i]) + ": " : "") + items_[i].to_string());
  }
  return is_map() ? cat('{', join(parts), '}') : cat('[', join(parts), ']');
}

}  // namespace boxcar
