#include "channel/name_verifier.h"

#include "probe/server_name.h"

#ifdef REDIAL_WITH_OPENSSL
#include "probe/certificate.h"
#endif

namespace redial::internal {
namespace {

using Request = grpc::experimental::TlsCustomVerificationCheckRequest;

std::string ToString(const grpc::string_ref& text) { return {text.data(), text.size()}; }

#ifdef REDIAL_WITH_OPENSSL
// The certificate itself also shows the kinds of subjectAltName that gRPC does not list.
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
    return true;  // the verdict is in `status`
  }

  void Cancel(Request* /*request*/) override {}

 private:
  const std::shared_ptr<void> held_;
};

}  // namespace

std::shared_ptr<grpc::experimental::CertificateVerifier> MakeNameVerifier(
    std::shared_ptr<void> held) {
  return grpc::experimental::ExternalCertificateVerifier::Create<NameVerifier>(std::move(held));
}

}  // namespace redial::internal
