#include "diagnosis/front_faults.h"

#include "diagnosis/finding.h"

namespace redial::internal {
namespace {

constexpr const char* kStartTheServer =
    "Start that server, or check the address and the protocol by which the front reaches it.";

// Envoy's text ends with why its own stream to the server was reset.
FrontFault ReadEnvoysResetReason(absl::string_view text) {
  if (Mentions(text, {"tls error"})) {
    return {Cause::kTlsIncompatible, "says that its TLS handshake with the server behind it failed",
            "Make the two agree on TLS; in a mesh, check the policy on mutual TLS."};
  }
  if (Mentions(text, {"connection failure", "connection timeout"}))
    return {Cause::kNoBackend, "says that it cannot connect to the server behind it",
            kStartTheServer};
  if (Mentions(text, {"protocol error"})) {
    return {Cause::kNotGrpc, "says that it did not understand the server behind it",
            "Most often it speaks HTTP/1 there because the port is not declared as gRPC: set "
            "appProtocol: grpc on the service's port, or turn HTTP/2 on for that cluster."};
  }
  if (Mentions(text, {"overflow", "overload"})) {
    return {Cause::kPermissionDenied,
            "says that it is at a limit of its own on calls or connections",
            "Make fewer calls at once, or raise its circuit breaker's limits."};
  }
  if (Mentions(text, {"connection termination", "remote reset", "refused stream"})) {
    return {Cause::kClosedByPeer, "says that the server behind it ended the call or the connection",
            "That server may be restarting, or may expect TLS or HTTP/2 where the front does not "
            "speak it."};
  }
  return {Cause::kUnknown, "says that it could not pass the call on", "Read the front's log."};
}

}  // namespace

std::optional<FrontFault> ReadFrontFault(int http_status, absl::string_view text) {
  if (http_status == 502) {
    return FrontFault{Cause::kNoBackend, "has had no valid answer from the server behind it",
                      kStartTheServer};
  }
  if (http_status == 503) {
    return FrontFault{Cause::kNoBackend, "has turned the call away",
                      "Either it has no live server behind it, or it limits the rate of calls, as "
                      "nginx's limit_req does: its log says which."};
  }
  if (Mentions(text, {"no healthy upstream", "no available server", "no endpoints"}))
    return FrontFault{Cause::kNoBackend, "says that it has no live server behind it",
                      kStartTheServer};
  if (Mentions(text, {"upstream connect error"})) return ReadEnvoysResetReason(text);
  return std::nullopt;
}

FrontFault DescribeLostTrailers() {
  return {Cause::kNotGrpc, "may have dropped the trailers, in which gRPC sends each call's status",
          "Have it pass gRPC over HTTP/2 all the way (nginx: grpc_pass, not proxy_pass), or dial "
          "the server's own port."};
}

}  // namespace redial::internal
