#pragma once

#include <memory>
#include <string>

#include "server/files/image_service.h"

namespace boxcar {

struct RemoteOptions {
  std::string address;  ///< HOST:PORT.
  std::string model;
  bool tls = false;  ///< Any of the next three files turns it on too.
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  std::string api_key_file;  ///< Without it, the key is BOXCAR_API_KEY, if that is set.

  bool operator==(const RemoteOptions&) const = default;
};

/// Calls a server over gRPC. Fails if it does not answer, or has no such model.
std::unique_ptr<ImageService> remote_service(const RemoteOptions& options);

}  // namespace boxcar
