#include <curl/curl.h>

#include <array>
#include <memory>

#include "server/cli/commands.h"
#include "server/files/files.h"

namespace boxcar {
namespace {

constexpr size_t kMaxReasonBytes = 400;

struct HealthOptions {
  bool live = false;
  std::string host = "127.0.0.1";
  int http_port = 8000;
  Seconds timeout{4};
  std::string tls_cert;
  std::string client_cert;
  std::string client_key;
};

std::string url_of(const HealthOptions& options) {
  std::string host = options.host == "0.0.0.0" ? "127.0.0.1"
                     : options.host == "::"    ? "::1"
                                               : options.host;
  if (host.find(':') != std::string::npos && !host.starts_with('[')) host = '[' + host + ']';
  const bool tls = !options.tls_cert.empty() || !options.client_cert.empty();
  return cat(tls ? "https://" : "http://", host, ':', options.http_port,
             options.live ? "/healthz" : "/readyz");
}

size_t keep_start(char* data, size_t, size_t size, void* body) {
  auto& text = *static_cast<std::string*>(body);
  text.append(data, std::min(size, kMaxReasonBytes - text.size()));
  return size;
}

int check_health(const HealthOptions& options) {
  if (options.client_cert.empty() != options.client_key.empty()) {
    throw UsageError("give both --client-cert and --client-key");
  }
  const std::unique_ptr<CURL, void (*)(CURL*)> owner(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = owner.get();
  if (curl == nullptr) fail(Code::kInternal, "libcurl could not start");

  const std::string url = url_of(options);
  std::string body;
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(options.timeout.count() * 1000));
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_start);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &body);
  // A certificate seldom names loopback, and nothing secret is sent.
  curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
  curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
  if (!options.client_cert.empty()) {
    curl_easy_setopt(curl, CURLOPT_SSLCERT, options.client_cert.c_str());
    curl_easy_setopt(curl, CURLOPT_SSLKEY, options.client_key.c_str());
  }
  if (curl_easy_perform(curl) != CURLE_OK) {
    fail(Code::kUnavailable, "no answer from ", quote(url), ": ", quote(reason.data()),
         "; check --http-port, and give --tls-cert if the server has TLS, or --client-cert if that "
         "is mutual");
  }
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (status != 200) {
    fail(Code::kUnavailable, quote(url), " answered ", status, ": ",
         quote(body.substr(0, body.find('\n')), kMaxReasonBytes));
  }
  print(options.live ? "live\n" : "ready\n");
  return 0;
}

}  // namespace

Command health_command() {
  const auto options = std::make_shared<HealthOptions>();
  return {.name = "health",
          .summary = "Ask the server on this machine whether it is ready",
          .details =
              "The exit status is 0 if it is, and 1 if not. Each flag is also a variable, as for\n"
              "serve, so a server that is set up by variables needs no flag here.\n\n"
              "Examples:\n  boxcar health\n  boxcar health --live --http-port 9000",
          .groups = {{"Health",
                      {switch_flag("--live", options->live, "Ask only whether it is alive"),
                       text_flag("--host", "HOST", options->host, "The address that it listens on"),
                       integer_flag("--http-port", options->http_port, 1, 65535, "Its HTTP port"),
                       duration_flag("--timeout", options->timeout, "How long to wait"),
                       text_flag("--tls-cert", "FILE", options->tls_cert,
                                 "The server's, if it has TLS. It is not checked"),
                       text_flag("--client-cert", "FILE", options->client_cert,
                                 "A certificate to show, for mutual TLS"),
                       text_flag("--client-key", "FILE", options->client_key, "Its private key")}}},
          .reads_environment = true,
          .run = [options] { return check_health(*options); }};
}

}  // namespace boxcar
