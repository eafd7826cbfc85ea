#include "net/security/credentials.h"

#include "base/status.h"
#include "base/text_file.h"
#include "net/security/certificates.h"
#include "net/security/token.h"

namespace rowfleet {
namespace {

absl::StatusOr<std::string> ReadPem(const char* what, const std::string& path,
                                    absl::Status (*check)(const std::string&)) {
  RF_ASSIGN_OR_RETURN(const std::string bytes, Annotate(ReadFile(path), "the TLS ", what));
  std::string pem = NormalizeText(bytes);
  RF_RETURN_IF_ERROR(Annotate(check(pem), "the TLS ", what, " ", Quote(path)));
  return pem;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Tls>> Tls::Load(const TlsOptions& files) {
  if (files.ca.empty()) {
    if (files.cert.empty() && files.key.empty() && files.name.empty()) return nullptr;
    return InvalidArgument("TLS needs a CA file too, to check the other end by");
  }
  if (files.cert.empty() != files.key.empty()) {
    return InvalidArgument("a TLS certificate and its key go together, and only one is given");
  }
  Tls tls{.name = files.name};
  RF_ASSIGN_OR_RETURN(tls.authorities, ReadPem("CA file", files.ca, CheckCertificates));
  if (!files.cert.empty()) {
    RF_ASSIGN_OR_RETURN(tls.certificate, ReadPem("certificate", files.cert, CheckCertificates));
    RF_ASSIGN_OR_RETURN(tls.key, ReadPem("key", files.key, CheckKey));
    RF_RETURN_IF_ERROR(Annotate(CheckIdentity(tls), "the TLS certificate ", Quote(files.cert)));
  }
  return std::make_shared<const Tls>(std::move(tls));
}

const std::string& Tls::NameAt(const Address& address) const {
  if (!name.empty()) return name;
  const auto alias = aliases.find(address.ToString());
  return alias == aliases.end() ? address.host : alias->second;
}

TlsOptions WithEnvironment(TlsOptions given) {
  for (const auto& [field, variable] : {std::pair(&given.ca, "ROWFLEET_TLS_CA"),
                                        {&given.cert, "ROWFLEET_TLS_CERT"},
                                        {&given.key, "ROWFLEET_TLS_KEY"},
                                        {&given.name, "ROWFLEET_TLS_NAME"}}) {
    if (field->empty()) *field = GetEnv(variable).value_or("");
  }
  return given;
}

absl::StatusOr<Credentials> Credentials::Resolve(const std::optional<std::string>& token,
                                                 const TlsOptions& tls) {
  Credentials credentials;
  RF_ASSIGN_OR_RETURN(credentials.token, ResolveToken(token));
  RF_ASSIGN_OR_RETURN(credentials.tls, Tls::Load(WithEnvironment(tls)));
  return credentials;
}

}  // namespace rowfleet
