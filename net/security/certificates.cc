#include "net/security/certificates.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <vector>

#include "base/status.h"
#include "net/host/host.h"

namespace rowfleet {
namespace {

// Stops OpenSSL from freeing its state at exit, while gRPC's threads may still use it. Only the
// process's first call to OpenSSL can set this option.
[[maybe_unused]] const int outlives_main = OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);

struct FreeOpenSsl {
  void operator()(BIO* bio) const { BIO_free(bio); }
  void operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
  void operator()(EVP_PKEY_CTX* context) const { EVP_PKEY_CTX_free(context); }
  void operator()(X509* certificate) const { X509_free(certificate); }
  void operator()(X509_STORE* store) const { X509_STORE_free(store); }
  void operator()(X509_STORE_CTX* context) const { X509_STORE_CTX_free(context); }
  void operator()(STACK_OF(X509) * stack) const { sk_X509_free(stack); }
};

template <typename T>
using Owned = std::unique_ptr<T, FreeOpenSsl>;

// Leaves the thread's queue of OpenSSL errors empty, as gRPC expects to find it.
absl::Status OpenSslError(const char* doing) {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return InvalidArgument(doing, ": ", reason == nullptr ? "OpenSSL gives no reason" : reason);
}

Owned<BIO> ReaderOf(const std::string& pem) {
  return Owned<BIO>(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
}

std::string TextOf(BIO* bio) {
  std::string text(BIO_ctrl_pending(bio), '\0');
  BIO_read(bio, text.data(), static_cast<int>(text.size()));
  return text;
}

// Without this callback, OpenSSL would ask for a passphrase at the terminal.
int NoPassphrase(char* /*out*/, int /*size*/, int /*writing*/, void* /*user*/) { return -1; }

// An error unless `pem` has at least one certificate.
absl::StatusOr<std::vector<Owned<X509>>> ParseCertificates(const std::string& pem) {
  const Owned<BIO> reader = ReaderOf(pem);
  std::vector<Owned<X509>> all;
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, NoPassphrase, nullptr)) {
    all.emplace_back(next);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return OpenSslError("it is damaged");
  }
  ERR_clear_error();
  if (all.empty()) return InvalidArgument("it has no certificate in PEM (BEGIN CERTIFICATE)");
  return all;
}

absl::StatusOr<Owned<EVP_PKEY>> ParseKey(const std::string& pem) {
  Owned<EVP_PKEY> key(PEM_read_bio_PrivateKey(ReaderOf(pem).get(), nullptr, NoPassphrase, nullptr));
  ERR_clear_error();
  if (key != nullptr) return key;
  if (pem.find("ENCRYPTED") == std::string::npos) {
    return InvalidArgument("it has no whole key in PEM (BEGIN PRIVATE KEY)");
  }
  return InvalidArgument("it has a passphrase; take that off with openssl pkey");
}

absl::Status AddAuthorities(const Tls& tls, X509_STORE* store) {
  RF_ASSIGN_OR_RETURN(const std::vector<Owned<X509>> all, ParseCertificates(tls.authorities));
  for (const Owned<X509>& authority : all) X509_STORE_add_cert(store, authority.get());
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckCertificates(const std::string& pem) { return ParseCertificates(pem).status(); }

absl::Status CheckKey(const std::string& pem) { return ParseKey(pem).status(); }

absl::Status CheckIdentity(const Tls& tls) {
  RF_ASSIGN_OR_RETURN(const std::vector<Owned<X509>> chain, ParseCertificates(tls.certificate));
  RF_ASSIGN_OR_RETURN(const Owned<EVP_PKEY> key, ParseKey(tls.key));
  const bool matches = X509_check_private_key(chain[0].get(), key.get()) == 1;
  ERR_clear_error();
  if (!matches) return InvalidArgument("it is not the certificate of the key that is given");
  if (X509_cmp_current_time(X509_get0_notAfter(chain[0].get())) >= 0) return absl::OkStatus();
  const Owned<BIO> date(BIO_new(BIO_s_mem()));
  ASN1_TIME_print(date.get(), X509_get0_notAfter(chain[0].get()));
  return InvalidArgument("it expired on ", TextOf(date.get()));
}

absl::Status CheckTrusted(const Tls& tls, CertificateUse use) {
  RF_ASSIGN_OR_RETURN(const std::vector<Owned<X509>> chain, ParseCertificates(tls.certificate));
  const Owned<X509_STORE> store(X509_STORE_new());
  RF_RETURN_IF_ERROR(AddAuthorities(tls, store.get()));
  const Owned<STACK_OF(X509)> between(sk_X509_new_null());
  for (size_t i = 1; i < chain.size(); ++i) sk_X509_push(between.get(), chain[i].get());
  const Owned<X509_STORE_CTX> check(X509_STORE_CTX_new());
  const bool as_server = use == CertificateUse::kServer;
  X509_STORE_CTX_init(check.get(), store.get(), chain[0].get(), between.get());
  X509_STORE_CTX_set_default(check.get(), as_server ? "ssl_server" : "ssl_client");
  const bool trusted = X509_verify_cert(check.get()) == 1;
  ERR_clear_error();
  if (trusted) return absl::OkStatus();
  return InvalidArgument("by the CA file, the TLS certificate is not good for a ",
                         as_server ? "server: " : "client: ",
                         X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get())));
}

absl::Status CheckNames(const Tls& tls, const std::string& name) {
  RF_ASSIGN_OR_RETURN(const std::vector<Owned<X509>> chain, ParseCertificates(tls.certificate));
  const int match = IsIpAddress(name)
                        ? X509_check_ip_asc(chain[0].get(), name.c_str(), 0)
                        : X509_check_host(chain[0].get(), name.data(), name.size(), 0, nullptr);
  if (match == 1) return absl::OkStatus();
  return InvalidArgument("the TLS certificate is not for ", Quote(name),
                         "; add that to its subjectAltName, or give a name of its as --tls-name");
}

absl::StatusOr<Tls> MakeSelfSigned(const std::string& name) {
  constexpr int64_t kYear = int64_t{365} * 24 * 3600;
  const Owned<EVP_PKEY_CTX> maker(EVP_PKEY_CTX_new_id(EVP_PKEY_EC, nullptr));
  EVP_PKEY* made = nullptr;
  if (EVP_PKEY_keygen_init(maker.get()) != 1 ||
      EVP_PKEY_CTX_set_ec_paramgen_curve_nid(maker.get(), NID_X9_62_prime256v1) != 1 ||
      EVP_PKEY_keygen(maker.get(), &made) != 1) {
    return OpenSslError("cannot make a TLS key");
  }
  const Owned<EVP_PKEY> key(made);
  const Owned<X509> owned(X509_new());
  X509* const certificate = owned.get();
  X509_NAME* const subject = X509_get_subject_name(certificate);
  X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0);
  X509_set_issuer_name(certificate, subject);
  ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1);
  X509_gmtime_adj(X509_getm_notBefore(certificate), -kYear);  // Clocks may differ.
  X509_gmtime_adj(X509_getm_notAfter(certificate), 10 * kYear);
  X509_set_pubkey(certificate, key.get());
  if (X509_sign(certificate, key.get(), EVP_sha256()) == 0) {
    return OpenSslError("cannot make a TLS certificate");
  }
  const Owned<BIO> text(BIO_new(BIO_s_mem()));
  Tls tls{.name = name};
  PEM_write_bio_X509(text.get(), certificate);
  tls.authorities = tls.certificate = TextOf(text.get());
  PEM_write_bio_PrivateKey(text.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  tls.key = TextOf(text.get());
  return tls;
}

absl::StatusOr<std::shared_ptr<SSL_CTX>> MakeListenerContext(const Tls& tls, bool mutual) {
  RF_ASSIGN_OR_RETURN(const std::vector<Owned<X509>> chain, ParseCertificates(tls.certificate));
  RF_ASSIGN_OR_RETURN(const Owned<EVP_PKEY> key, ParseKey(tls.key));
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (context == nullptr || SSL_CTX_use_certificate(context.get(), chain[0].get()) != 1 ||
      SSL_CTX_use_PrivateKey(context.get(), key.get()) != 1) {
    return OpenSslError("cannot use the TLS certificate");
  }
  for (size_t i = 1; i < chain.size(); ++i) SSL_CTX_add1_chain_cert(context.get(), chain[i].get());
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  // A resumed session would need a context of its own to be verified in.
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_TICKET);
  if (mutual) {
    RF_RETURN_IF_ERROR(AddAuthorities(tls, SSL_CTX_get_cert_store(context.get())));
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
  return context;
}

}  // namespace rowfleet
