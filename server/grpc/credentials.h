#pragma once

#include <memory>

#include <grpcpp/security/server_credentials.h>

#include "server/security/certificates.h"

namespace boxcar {

/// Each new connection gets the certificates of that moment, if there are any. They must outlive
/// the server.
std::shared_ptr<grpc::ServerCredentials> server_credentials(const Certificates& certificates);

}  // namespace boxcar
