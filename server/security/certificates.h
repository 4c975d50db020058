#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "server/security/watched_files.h"

struct ssl_ctx_st;

namespace boxcar {

/// Paths of PEM files.
struct TlsFiles {
  std::string certificate;  ///< The server's own, then any between it and the root.
  std::string key;
  std::string client_ca;  ///< With this, every client must have a certificate that it signed.
};

/// Files that are known to work together. Immutable.
struct TlsIdentity {
  std::string certificate;
  std::string key;
  std::string client_ca;
  std::shared_ptr<ssl_ctx_st> context;  ///< Made from them, for HTTP.
  double expiry = 0;                    ///< In seconds since 1970.
};

/// The server's TLS files, which are read again when they change. Files that do not work never
/// replace ones that do. Thread-safe.
class Certificates {
 public:
  /// With no paths, there is no TLS.
  explicit Certificates(const TlsFiles& files);

  /// For a new connection. Null without TLS.
  std::shared_ptr<const TlsIdentity> current() const;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const TlsIdentity> current_;
  std::optional<WatchedFiles> files_;
};

}  // namespace boxcar
