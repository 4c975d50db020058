#include "engine/formats/digest.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "engine/base/error.h"

namespace boxcar {
namespace {

std::string digest(const EVP_MD* algorithm, const std::string& preamble, const InputFile& file) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  const auto check = [](int result) {
    if (result != 1) fail(Code::kInternal, "OpenSSL could not compute a checksum");
  };
  check(context ? EVP_DigestInit_ex(context.get(), algorithm, nullptr) : 0);
  check(EVP_DigestUpdate(context.get(), preamble.data(), preamble.size()));
  std::vector<std::byte> block(size_t{256} << 10U);
  for (uint64_t at = 0; at < file.size(); at += block.size()) {
    const size_t count = std::min<uint64_t>(block.size(), file.size() - at);
    file.read(at, {block.data(), count});
    check(EVP_DigestUpdate(context.get(), block.data(), count));
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned length = 0;
  check(EVP_DigestFinal_ex(context.get(), bytes.data(), &length));
  std::string hex;
  for (const unsigned byte : std::span(bytes).first(length)) {
    hex += {"0123456789abcdef"[byte >> 4U], "0123456789abcdef"[byte & 15U]};
  }
  return hex;
}

}  // namespace

std::string sha256(const InputFile& file) { return digest(EVP_sha256(), "", file); }

std::string git_blob_sha1(const InputFile& file) {
  return digest(EVP_sha1(), cat("blob ", file.size(), '\0'), file);
}

}  // namespace boxcar
