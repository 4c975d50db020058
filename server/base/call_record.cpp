#include "server/base/call_record.h"

#include <algorithm>
#include <random>

#include "engine/base/ascii.h"
#include "server/base/parsing.h"

namespace boxcar {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr size_t kLongestRequestId = 128;

std::string random_id() {
  thread_local std::mt19937_64 random = [] {
    std::random_device device;
    std::seed_seq seed{device(), device(), device(), device()};
    return std::mt19937_64(seed);
  }();
  std::string id(32, '0');
  for (char& digit : id) digit = kHexDigits[random() % kHexDigits.size()];
  return id;
}

bool is_usable_id(std::string_view id) {
  return !id.empty() && id.size() <= kLongestRequestId && is_visible_ascii(id);
}

bool is_trace_id(std::string_view text, size_t digits) {
  return is_hex(text, digits) && text.find_first_not_of('0') != std::string_view::npos;
}

}  // namespace

CallRecord::CallRecord(const char* protocol, std::string peer, std::string_view request_id,
                       std::string_view traceparent)
    : protocol(protocol),
      peer(std::move(peer)),
      request_id(is_usable_id(request_id) ? std::string(request_id) : random_id()) {
  // VERSION-TRACE-PARENT-FLAGS. Versions after 00 may have more parts, and ff is never one.
  const std::vector<std::string_view> parts = split_all(traceparent, '-');
  if (parts.size() >= 4 && is_hex(parts[0], 2) && parts[0] != "ff" &&
      (parts[0] != "00" || parts.size() == 4) && is_trace_id(parts[1], 32) &&
      is_trace_id(parts[2], 16) && is_hex(parts[3], 2)) {
    trace_id = parts[1];
    parent_id = parts[2];
  }
}

LogFields CallRecord::fields() const {
  LogFields fields;
  const auto add = [&](const char* name, std::string_view value) {
    if (!value.empty()) fields.emplace_back(name, std::string(value));
  };
  add("request_id", request_id);
  add("trace_id", trace_id);
  add("parent_id", parent_id);
  add("protocol", protocol);
  add("method", method);
  add("peer", peer);
  add("key_name", key_name);
  return fields;
}

}  // namespace boxcar
