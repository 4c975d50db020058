#include "server/loading/http_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <chrono>
#include <ctime>
#include <exception>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "server/base/parsing.h"
#include "server/loading/environment.h"

namespace boxcar {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMaxRedirects = 10;
constexpr size_t kMaxHeaders = 200;
// A host that drops packets is given up on, and the cache used, however patient the timeout is.
constexpr long kMaxConnectSeconds = 30;
constexpr std::string_view kCheckNetwork = "check the network and any proxy";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

[[noreturn]] void no_answer(const std::string& url, const std::string& why, std::string_view cure) {
  fail(Code::kUnavailable, "no answer from ", origin_of(url), ": ", why, "; ", cure);
}

/// One request's callbacks. An exception waits here until libcurl, which is C, has returned.
struct Transfer {
  const HttpRequest& request;
  const std::string& url;
  Clock::time_point last_heard = Clock::now();
  HttpReply reply;
  bool body_skipped = false;
  std::exception_ptr exception;

  template <class Work>
  bool guarded(const Work& work) {
    try {
      work();
      return true;
    } catch (...) {
      exception = std::current_exception();
      return false;
    }
  }

  // libcurl's own check averages the speed over five seconds, and so waits that much longer.
  void tick() const {
    if (request.on_tick) request.on_tick();
    if (Clock::now() - last_heard < std::chrono::seconds(request.timeout_seconds)) return;
    no_answer(url, cat("silent for ", request.timeout_seconds, " s"), kCheckNetwork);
  }

  void add_body(std::string_view bytes) {
    request.on_body(reply, bytes);
    last_heard = Clock::now();
  }

  void add_header(std::string_view line) {
    last_heard = Clock::now();
    if (line.starts_with("HTTP/")) {  // A proxy's answer, or a 100, may have come first.
      reply = {};
      line = trimmed(line.substr(std::min(line.find(' '), line.size())));
      std::from_chars(line.data(), line.data() + line.size(), reply.status);
    } else if (const size_t colon = line.find(':');
               colon != std::string_view::npos && reply.headers.size() < kMaxHeaders) {
      reply.headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
    }
  }

  static size_t on_header(char* data, size_t, size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    return transfer.guarded([&] { transfer.add_header({data, size}); }) ? size : 0;
  }

  static size_t on_body(char* data, size_t, size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    transfer.body_skipped = !transfer.reply.is_success();
    if (transfer.body_skipped) return 0;
    return transfer.guarded([&] { transfer.add_body({data, size}); }) ? size : 0;
  }

  static int on_progress(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    auto& transfer = *static_cast<Transfer*>(self);
    return transfer.guarded([&] { transfer.tick(); }) ? 0 : 1;
  }
};

/// libcurl itself reads none of these; curl's command and Python's libraries do.
void trust_chosen_certificates(CURL* curl) {
  const std::string file =
      first_variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  const std::string folder = first_variable({"SSL_CERT_DIR"});
  if (!file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, file.c_str());
  if (!folder.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, folder.c_str());
}

/// The part, or "" if the URL cannot be parsed. `relative` is resolved against it first.
std::string url_part(const std::string& url, CURLUPart part, const std::string& relative = "") {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  char* text = nullptr;
  const bool valid = curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) == CURLUE_OK &&
                     (relative.empty() || curl_url_set(parsed.get(), CURLUPART_URL,
                                                       relative.c_str(), 0) == CURLUE_OK) &&
                     curl_url_get(parsed.get(), part, &text, 0) == CURLUE_OK;
  const std::unique_ptr<char, void (*)(void*)> owned(text, curl_free);
  return valid ? text : "";
}

}  // namespace

std::string HttpReply::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::optional<uint64_t> HttpReply::number(std::string_view name) const {
  const std::string text = header(name);
  uint64_t value = 0;
  const bool valid =
      std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc();
  return valid ? std::optional(value) : std::nullopt;
}

uint64_t HttpReply::seconds_to_wait() const {
  if (const std::optional<uint64_t> seconds = number("retry-after")) return *seconds;
  if (const time_t date = curl_getdate(header("retry-after").c_str(), nullptr); date > 0) {
    return static_cast<uint64_t>(std::max<time_t>(date - std::time(nullptr), 0));
  }
  // The hub's own form is `RateLimit: "resolvers";r=0;t=55`.
  const std::string limit = header("ratelimit");
  const size_t reset = limit.rfind("t=");
  uint64_t seconds = 0;
  if (status == 429 && reset != std::string::npos) {
    std::from_chars(limit.data() + reset + 2, limit.data() + limit.size(), seconds);
  }
  return seconds;
}

HttpClient::HttpClient() : curl_(nullptr, curl_easy_cleanup) {}

HttpReply HttpClient::send(const HttpRequest& request) {
  std::string url = request.url;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    HttpReply reply = send_once(request, url, origin_of(url) == origin_of(request.url));
    const std::string location = reply.header("location");
    if (reply.status / 100 != 3 || location.empty()) return reply;
    if (request.on_redirect && !request.on_redirect(reply)) return reply;

    const std::string next = url_part(url, CURLUPART_URL, location);
    if (!next.starts_with("https://") &&
        !(next.starts_with("http://") && url.starts_with("http:"))) {
      fail(Code::kUnavailable, origin_of(url), " redirects to an insecure or malformed address");
    }
    url = next;
  }
  fail(Code::kUnavailable, origin_of(request.url), " redirects over ", kMaxRedirects, " times");
}

HttpReply HttpClient::send_once(const HttpRequest& request, const std::string& url,
                                bool with_token) {
  if (!curl_) curl_.reset(curl_easy_init());  // Late, so that a cached model never starts TLS.
  CURL* curl = curl_.get();
  if (curl == nullptr) fail(Code::kInternal, "libcurl could not start");

  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
  const auto add_header = [&](const std::string& line) {
    headers.reset(curl_slist_append(headers.release(), line.c_str()));
  };
  add_header("Accept-Encoding: identity");
  if (with_token && !request.token.empty()) add_header("Authorization: Bearer " + request.token);
  if (request.from_byte > 0) add_header(cat("Range: bytes=", request.from_byte, '-'));

  Transfer transfer{request, url};
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "boxcar");
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.on_body ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L << 10U);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT,
                   std::min(request.timeout_seconds, kMaxConnectSeconds));
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &Transfer::on_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &Transfer::on_progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  trust_chosen_certificates(curl);
  const CURLcode result = curl_easy_perform(curl);
  curl_easy_reset(curl);  // Forgets the pointers to this frame, and keeps the connection.

  if (transfer.exception) std::rethrow_exception(transfer.exception);
  if (result != CURLE_OK && !transfer.body_skipped) {
    no_answer(url, quote(reason[0] != '\0' ? reason.data() : curl_easy_strerror(result)),
              result == CURLE_PEER_FAILED_VERIFICATION
                  ? "if its certificate is your own, name the authority's file in SSL_CERT_FILE"
                  : kCheckNetwork);
  }
  return transfer.reply;
}

std::string origin_of(const std::string& url) {
  const std::string port = url_part(url, CURLUPART_PORT);
  return cat(url_part(url, CURLUPART_SCHEME), "://", lower_case(url_part(url, CURLUPART_HOST)),
             port.empty() ? "" : ":", port);
}

std::string url_encode(std::string_view text) {
  if (text.empty()) return "";  // To libcurl, a length of 0 means "up to the first zero byte".
  const std::unique_ptr<char, void (*)(void*)> encoded(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (!encoded) throw std::bad_alloc();
  return encoded.get();
}

std::string url_encode_path(std::string_view path) {
  std::vector<std::string> parts;
  for (const std::string_view part : split_all(path, '/')) parts.push_back(url_encode(part));
  return join(parts, "/");
}

}  // namespace boxcar
