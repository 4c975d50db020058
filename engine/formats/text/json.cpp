#include "engine/formats/text/json.h"

#include <nlohmann/json.hpp>

#include "engine/base/error.h"
#include "engine/formats/file_format.h"
#include "engine/formats/input_file.h"
#include "engine/formats/text/datum_builder.h"

namespace boxcar {
namespace {

class Events final : public nlohmann::json::json_sax_t {
 public:
  explicit Events(DatumBuilder& builder) : builder_(builder) {}

  bool null() override { return add({}); }
  bool boolean(bool value) override { return add(Datum::boolean(value)); }
  bool number_integer(number_integer_t value) override { return number(value); }
  bool number_unsigned(number_unsigned_t value) override { return number(value); }
  bool number_float(number_float_t value, const string_t&) override { return number(value); }
  bool string(string_t& value) override { return add(Datum::string(value)); }
  bool key(string_t& value) override { return string(value); }
  bool binary(binary_t&) override { return null(); }

  bool start_object(size_t) override {
    builder_.open_map();
    return true;
  }
  bool start_array(size_t) override {
    builder_.open_list();
    return true;
  }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    builder_.close();
    return true;
  }

  bool parse_error(size_t, const std::string&, const nlohmann::json::exception& error) override {
    const std::string_view message = error.what();  // After "[json.exception.NAME] ".
    fail(Code::kInvalidArgument, "not valid JSON: ", quote(message.substr(message.find(' ') + 1)));
  }

 private:
  template <class Number>
  bool number(Number value) {
    return add(Datum::number(static_cast<double>(value)));
  }
  bool add(const Datum& value) {
    builder_.add(value);
    return true;
  }

  DatumBuilder& builder_;
};

}  // namespace

Datum parse_json(std::string_view text) {
  DatumBuilder builder;
  Events events(builder);
  nlohmann::json::sax_parse(text, &events);
  return builder.result();
}

Datum read_json_file(const std::filesystem::path& path) {
  const std::string text = read_text_file(path, kMaxJsonBytes);
  return with_context(quote_path(path), [&] {
    refuse_placeholder(text);
    Datum object = parse_json(text);
    require(object.is_map(), "expected a JSON object");
    return object;
  });
}

const Datum* find_set(const Datum& map, std::string_view key) {
  const Datum* value = map.find(key);
  return value == nullptr || value->is_null() ? nullptr : value;
}

bool flag_or(const Datum& map, std::string_view key, bool otherwise) {
  const Datum* value = find_set(map, key);
  return value == nullptr ? otherwise : with_context(key, [&] { return value->as_bool(); });
}

}  // namespace boxcar
