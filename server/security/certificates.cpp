#include "server/security/certificates.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <ctime>

#include "engine/base/error.h"
#include "engine/formats/input_file.h"

namespace boxcar {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

Owned<BIO> reader_of(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free_all};
}

/// Without this, OpenSSL would ask the terminal.
int no_passphrase(char*, int, int, void*) { return -1; }

std::string last_failure() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason == nullptr ? "no reason given" : reason;
}

std::vector<Owned<X509>> read_certificates(const std::string& text, const std::string& path) {
  const Owned<BIO> reader = reader_of(text);
  std::vector<Owned<X509>> all;
  ERR_clear_error();
  while (X509* one = PEM_read_bio_X509(reader.get(), nullptr, no_passphrase, nullptr)) {
    all.emplace_back(one, X509_free);
  }
  const bool whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  require(whole, quote_path(path), " has a certificate that is damaged or cut off");
  require(!all.empty(), quote_path(path),
          " has no certificate; give a PEM file, with a line -----BEGIN CERTIFICATE-----");
  return all;
}

void add_own(const TlsFiles& files, TlsIdentity& identity) {
  SSL_CTX* context = identity.context.get();
  const auto chain = read_certificates(identity.certificate, files.certificate);
  const Owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(reader_of(identity.key).get(), nullptr, no_passphrase, nullptr),
      EVP_PKEY_free);
  require(key != nullptr, quote_path(files.key),
          " has no private key; give a PEM file that has no passphrase");
  X509* own = chain.front().get();
  require(X509_check_private_key(own, key.get()) == 1, quote_path(files.key),
          " is not the key of the first certificate in ", quote_path(files.certificate),
          "; give the two of one pair");

  std::tm end{};
  ASN1_TIME_to_tm(X509_get0_notAfter(own), &end);
  identity.expiry = static_cast<double>(timegm(&end));
  require(X509_cmp_current_time(X509_get0_notAfter(own)) > 0, quote_path(files.certificate),
          " has expired; renew it");

  bool usable =
      SSL_CTX_use_certificate(context, own) == 1 && SSL_CTX_use_PrivateKey(context, key.get()) == 1;
  for (size_t i = 1; i < chain.size(); ++i) {
    usable = usable && SSL_CTX_add1_chain_cert(context, chain[i].get()) == 1;
  }
  if (!usable) {
    fail(Code::kInvalidArgument, "OpenSSL refuses ", quote_path(files.certificate), " (",
         last_failure(), "); use RSA of 2048 bits or more, or ECDSA");
  }
}

void require_client_certificates(const TlsFiles& files, const TlsIdentity& identity) {
  SSL_CTX* context = identity.context.get();
  for (const auto& authority : read_certificates(identity.client_ca, files.client_ca)) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get());
    SSL_CTX_add_client_CA(context, authority.get());
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // Without one, OpenSSL fails a client that resumes a session.
  const unsigned char name = 1;
  SSL_CTX_set_session_id_context(context, &name, sizeof(name));
}

std::shared_ptr<const TlsIdentity> make_identity(const TlsFiles& files,
                                                 const std::vector<std::string>& contents) {
  TlsIdentity identity{.certificate = contents[0],
                       .key = contents[1],
                       .client_ca = files.client_ca.empty() ? "" : contents[2],
                       .context = {SSL_CTX_new(TLS_server_method()), SSL_CTX_free}};
  if (!identity.context) fail(Code::kInternal, "OpenSSL did not start: ", last_failure());
  SSL_CTX_set_min_proto_version(identity.context.get(), TLS1_2_VERSION);
  SSL_CTX_set_options(identity.context.get(), SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_session_cache_mode(identity.context.get(), SSL_SESS_CACHE_OFF);
  add_own(files, identity);
  if (!files.client_ca.empty()) require_client_certificates(files, identity);
  return std::make_shared<const TlsIdentity>(std::move(identity));
}

}  // namespace

Certificates::Certificates(const TlsFiles& files) {
  if (files.certificate.empty()) return;
  std::vector<std::string> paths = {files.certificate, files.key};
  if (!files.client_ca.empty()) paths.push_back(files.client_ca);
  files_.emplace("the TLS certificates", paths, [this, files](const auto& contents) {
    auto identity = make_identity(files, contents);
    const std::lock_guard lock(mutex_);
    current_ = std::move(identity);
  });
}

std::shared_ptr<const TlsIdentity> Certificates::current() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

}  // namespace boxcar
