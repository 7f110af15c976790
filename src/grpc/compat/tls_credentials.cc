#include "grpc/compat/tls_credentials.h"

#include <grpcpp/security/credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_certificate_verifier.h>
#include <grpcpp/security/tls_credentials_options.h>

#include "tls/renewal.h"
#include "tls/server_name.h"

#ifdef REDIAL_WITH_OPENSSL
#include "tls/x509_facts.h"
#endif

namespace redial::internal {
namespace {

using Provider = std::shared_ptr<grpc::experimental::CertificateProviderInterface>;
using Request = grpc::experimental::TlsCustomVerificationCheckRequest;

std::string ToString(const grpc::string_ref& text) { return {text.data(), text.size()}; }

#ifdef REDIAL_WITH_OPENSSL
// Whether the peer's certificate is valid for `name`. This parses the certificate, because
// `request` does not list every kind of subjectAltName.
bool Matches(const Request& request, const std::string& name) {
  const std::vector<Owned<X509>> leaf =
      ParseCertificates(ToString(request.peer_cert()), /*most=*/1);
  return !leaf.empty() && DescribeCertificate(leaf[0].get(), name).name_matches;
}
#else
bool Matches(const Request& request, const std::string& name) {
  Certificate shown;
  shown.common_name = ToString(request.common_name());
  for (const auto& names : {request.dns_names(), request.ip_names()}) {
    for (const grpc::string_ref& one : names) shown.alt_names.push_back(ToString(one));
  }
  shown.has_alt_names =
      !shown.alt_names.empty() || !request.uri_names().empty() || !request.email_names().empty();
  return MatchesServerName(shown, name);
}
#endif

// Checks a server's name as grpc::SslCredentials does. The default check of
// grpc::experimental::TlsCredentials is laxer: it also accepts an IP address in the common name,
// and a wildcard before a single label (as in *.com). This object also keeps `held` alive until
// gRPC has finished with the credentials that contain the verifier.
class NameVerifier : public grpc::experimental::ExternalCertificateVerifier {
 public:
  explicit NameVerifier(std::shared_ptr<void> held) : held_(std::move(held)) {}

  bool Verify(Request* request, std::function<void(grpc::Status)> /*later*/,
              grpc::Status* status) override {
    const std::string authority = ToString(request->target_name());
    const absl::string_view host = SplitHostPort(authority).host;
    const std::string name(host.substr(0, host.find('%')));
    *status = Matches(*request, name)
                  ? grpc::Status::OK
                  : grpc::Status(grpc::StatusCode::UNAUTHENTICATED,
                                 "Peer name " + name + " is not in peer certificate");
    // Returning true tells gRPC that verification has finished synchronously. Whether the
    // certificate passed is in `status`.
    return true;
  }

  void Cancel(Request* /*request*/) override {}

 private:
  const std::shared_ptr<void> held_;
};

// Sets `provider` as the source of certificates. The setters' names differ between gRPC releases,
// so there is an overload for each set. The first is chosen if its setters exist.
template <typename TlsOptions>
auto SetProvider(TlsOptions& options, const Provider& provider, const Pems& pems, int /*preferred*/)
    -> decltype(options.set_root_certificate_provider(provider)) {
  if (!pems.roots.empty()) options.set_root_certificate_provider(provider);
  if (!pems.chain.empty()) options.set_identity_certificate_provider(provider);
}

template <typename TlsOptions>
void SetProvider(TlsOptions& options, const Provider& provider, const Pems& pems,
                 double /*fallback*/) {
  options.set_certificate_provider(provider);
  if (!pems.roots.empty()) options.watch_root_certs();
  if (!pems.chain.empty()) options.watch_identity_key_cert_pairs();
}

std::shared_ptr<grpc::ChannelCredentials> WatchingCredentials(
    const std::shared_ptr<MemoryFiles>& files, const Pems& pems) {
  const std::string identity = pems.chain.empty() ? "" : files->identity_path();
  grpc::experimental::TlsChannelCredentialsOptions options;
  SetProvider(
      options,
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          identity, identity, pems.roots.empty() ? "" : files->roots_path(), kRereadSeconds),
      pems, 0);
  // gRPC can go on rereading these paths after the connection has gone. The paths name file
  // descriptors, whose numbers can be reused once closed. So the verifier keeps `files` open until
  // gRPC is done, or gRPC might read unrelated files.
  options.set_certificate_verifier(
      grpc::experimental::ExternalCertificateVerifier::Create<NameVerifier>(files));
  return grpc::experimental::TlsCredentials(options);
}

}  // namespace

std::shared_ptr<void> MakeTlsCredentials(const Pems& pems,
                                         const std::shared_ptr<MemoryFiles>& copies) {
  return copies ? WatchingCredentials(copies, pems)
                : grpc::SslCredentials({pems.roots, pems.key, pems.chain});
}

}  // namespace redial::internal
