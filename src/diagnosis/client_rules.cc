// Rules for a fault of the gRPC in this process, for which no server is to blame.
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "diagnosis/finding.h"

namespace redial::internal {
namespace {

using absl::StrCat;

std::string HowToMendTls(const Destination& to) {
  if (!to.credentials_fault.empty())
    return StrCat("Mend its credentials (", to.credentials_fault, ").");
  std::string remedy = "Check";
  if (to.has_cipher_list) remedy += " the ciphers in GRPC_SSL_CIPHER_SUITES, and";
  if (to.may_use_default_roots) {
    remedy +=
        " that this machine has root certificates (install ca-certificates, or set "
        "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH), and";
  }
  return remedy +
         " that any certificates and key are PEM text which it can load, not files' names.";
}

// Whether gRPC discarded the address without dialling it, as happens when gRPC cannot set up the
// channel's credentials. gRPC then fails with "empty address list". That error could also mean that
// a DNS look-up found nothing, but not here, because gRPC was given a numeric address.
bool GrpcDroppedTheAddress(const Evidence& e) {
  return e.seen.address && absl::StartsWith(e.seen.grpc.text, "empty address list");
}

MaybeFinding TlsCannotBeSetUp(const Evidence& e) {
  if (e.to.security == Security::kPlaintext || e.seen.handshake.own.weak) return std::nullopt;
  // If the server speaks plaintext HTTP/2, fixing this client's TLS set-up would not help. Report
  // nothing here, so that TlsIsNotOffered() can report the plaintext server.
  if (e.seen.EitherReplyIs(Reply::Kind::kHttp2)) return std::nullopt;
  if (!GrpcDroppedTheAddress(e) &&
      !Mentions(e.seen.grpc.text, {"failed to create security handshaker"}))
    return std::nullopt;
  return Finding{
      Cause::kMisconfigured,
      "grpc",
      "gRPC could not set up TLS",
      StrCat("gRPC in this process could not set up TLS, so it sent nothing to ", e.where, "."),
      HowToMendTls(e.to),
      absl::InfiniteDuration()};
}

MaybeFinding ArgumentsAreRefused(const Evidence& e) {
  if (e.to.security != Security::kPlaintext || !GrpcDroppedTheAddress(e)) return std::nullopt;
  return Finding{Cause::kMisconfigured, "grpc", "gRPC would not dial",
                 StrCat("gRPC in this process would not dial ", e.where, "."),
                 "A channel argument may have the wrong type: GRPC_VERBOSITY=debug shows which."};
}

MaybeFinding NoThreadToAsk(const Evidence& e) {
  if (!e.local.out_of_threads || e.seen.grpc.kind != Verdict::Kind::kSilent ||
      e.seen.connect_error.value_or(0) != 0 || (e.seen.address && !HasAnsweredProbe(e.seen)))
    return std::nullopt;
  return Finding{Cause::kOutOfResources, "grpc", "no thread", "This process cannot start a thread.",
                 "Raise its limit (ulimit -u)."};
}

MaybeFinding GrpcHasSentNothing(const Evidence& e) {
  if (!e.seen.grpc.has_sent_nothing || e.seen.connect_error != 0) return std::nullopt;
  return Finding{
      Cause::kUnknown, "grpc", "gRPC has sent nothing",
      StrCat(e.where, " accepts connections, but gRPC in this process has sent it nothing yet."),
      WhyGrpcMayBeLate(e.to)};
}

}  // namespace

const char* WhyGrpcMayBeLate(const Destination& to) {
  return to.reads_config_from_dns
             ? "gRPC may still be looking up the service config or the SRV records that the "
               "channel's arguments ask for: check that the name server answers such queries."
             : "This process may be very busy, or gRPC may be waiting for its credentials.";
}

MaybeFinding JudgeOwnGrpc(const Evidence& e) {
  return FirstOf({TlsCannotBeSetUp, ArgumentsAreRefused, NoThreadToAsk, GrpcHasSentNothing}, e);
}

}  // namespace redial::internal
