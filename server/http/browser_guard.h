#pragma once

#include <optional>

#include "server/http/http_message.h"

namespace boxcar {

/// A 403 for a request that another site's page may have had a browser send. Any page can POST to
/// any address, which its Origin gives away. It can also point its own name at loopback, and then
/// only the Host does.
std::optional<HttpResponse> refuse_foreign_page(const HttpHead& head, bool on_loopback);

}  // namespace boxcar
