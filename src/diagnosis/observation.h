#ifndef REDIAL_DIAGNOSIS_OBSERVATION_H_
#define REDIAL_DIAGNOSIS_OBSERVATION_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/time/time.h>

#include "route/address.h"

// What was seen on the network, with no conclusion drawn. All text is printable. A step that has
// begun and has no answer yet is recorded as "silent" (kSilent), so a diagnosis can be made even
// from an unfinished observation.
namespace redial::internal {

// A peer's answer to the first bytes that redial sent it: an HTTP/2 preface or a TLS ClientHello.
// kSilent means that no recognizable answer has arrived yet.
struct Reply {
  enum class Kind { kNotAsked, kSilent, kClosed, kHttp2, kHttp1, kTls, kOther };
  Kind kind = Kind::kNotAsked;
  std::string text;  // the answer's first line, if `kind` is kHttp1 or kOther
  int status = 0;    // the HTTP status code, if `kind` is kHttp1
  // True if some bytes arrived, but too few to identify the protocol. Applies only if `kind` is
  // kSilent or kClosed.
  bool is_partial = false;
  // For kHttp2: true if the peer acknowledged our SETTINGS before it sent its own. HTTP/2 forbids
  // that, and gRPC 1.83 then drops the connection, sometimes without giving a reason.
  bool begins_with_ack = false;
};

// The outcome of asking a SOCKS5 proxy for a tunnel.
enum class Socks {
  kNoAnswer,  // no SOCKS5 answer came; Tunnel::kind says what came instead
  kOpen,
  kWantsPassword,  // the proxy requires a password or some other authentication
  kRejectsPassword,
  // The proxy accepted this client, and then closed the connection when asked for the tunnel.
  kHangsUpOnRequest,
  kForbids,
  kServerRefuses,
  kServerUnreachable,
  kFails,  // the proxy reported some other failure, or gave no reason
  // This machine looked up the server's name, and the answer was that no such name exists.
  kNameNotFound,
  // This machine's look-up of the server's name failed or got no answer.
  kLookUpFailed,
};

// A proxy's answer to a request for a tunnel. The text of the answer is never kept, because it
// could echo the password.
struct Tunnel {
  Reply::Kind kind = Reply::Kind::kNotAsked;
  int status = 0;
  // The authentication schemes that the proxy offers, such as "NTLM or Negotiate".
  std::string schemes;
  bool unknown_name = false;  // the proxy says that it cannot resolve the server's name
  Socks socks = Socks::kNoAnswer;

  bool open() const { return status / 100 == 2 || socks == Socks::kOpen; }
  bool pending() const { return kind == Reply::Kind::kSilent; }
  bool failed() const { return kind != Reply::Kind::kNotAsked && !pending() && !open(); }
  // Whether the proxy has rejected this client because the password was wrong or missing.
  bool refuses_login() const {
    return status == 401 || status == 407 || socks == Socks::kWantsPassword ||
           socks == Socks::kRejectsPassword;
  }
};

// What went wrong, if anything, after a peer had sent its first HTTP/2 frame.
enum class Http2Fault {
  kNone,
  kOpeningRejected,  // the peer hung up instead of acknowledging our SETTINGS
  // The peer acknowledged our SETTINGS, but did not acknowledge a PING that we sent after a large
  // frame.
  kLargeFrameLost,
};

// Describes a certificate that has expired or is not yet valid.
struct BadDate {
  std::string text;  // such as "expired on 2024-01-31 00:00 UTC"
  absl::Duration valid_in = absl::InfiniteDuration();
  // The certificate's subject, if it is an authority's certificate and not the leaf.
  std::string authority = {};
  bool is_root = false;
};

// The certificate that a server showed.
struct Certificate {
  std::string issuer;
  std::string common_name;
  std::vector<std::string> alt_names;  // DNS names and IP addresses
  // True if the certificate has any subjectAltName, even one of a type that `alt_names` omits.
  bool has_alt_names = false;
  bool name_matches = false;
  // True if redial knows which root certificates gRPC trusts, and used those roots to check this
  // certificate. This does not mean that the check passed: the fields below hold any faults.
  bool roots_known = false;
  bool unknown_issuer = false;
  bool self_signed = false;
  // True if a trusted root has the same name as the issuer, but did not sign the certificate.
  bool namesake_root = false;
  bool wrong_usage = false;
  std::optional<BadDate> bad_date;
  std::string weakness;  // describes a key or signature that is too weak; empty if none is
  std::string other_flaw;
};

// The faults in the client's own certificate that the client can detect by itself.
struct OwnCertificate {
  std::optional<BadDate> bad_date;
  bool wrong_usage = false;
  bool weak = false;
  std::string issuer;
  // The issuers that the server says it accepts. Empty if `issuer` is among them.
  std::string wanted_issuers;
};

// What a TLS handshake showed.
struct Handshake {
  std::optional<Certificate> certificate;
  OwnCertificate own;
  bool wants_certificate = false;
  bool sent_certificate = false;
  bool accepted = false;  // the server's later messages show that it accepted this client
  bool finished = false;
  std::string agreed;  // the negotiated TLS version and cipher
  std::string alert;   // the TLS alert that the server sent, as OpenSSL names it
  std::string error;   // why the handshake or the session failed
  Reply inner;         // the answer to the HTTP/2 preface, sent inside TLS
};

// The result of connecting a gRPC channel, with the user's credentials, to one address.
struct Verdict {
  enum class Kind { kNotAsked, kSilent, kFailed, kConnected };
  Kind kind = Kind::kNotAsked;
  std::string text;  // gRPC's own words for a failure, if it has given any
  // True if redial has seen, on a socket, that the peer hung up.
  bool peer_hung_up = false;
  // Applies to kSilent (gRPC has neither connected nor failed). True if gRPC is known not to have
  // sent a byte, so that no answer could have come.
  bool has_sent_nothing = false;
};

// How a call to the health service ended, as reported by the C++ or Python binding.
struct HealthReply {
  absl::StatusCode code = absl::StatusCode::kOk;
  std::string message;
  // The `status` field of the response message, if one arrived. A response can arrive even if the
  // call then fails.
  std::optional<int> serving_status;
  std::map<std::string, std::string> trailers;
};

struct Health {
  enum class Kind {
    kNotAsked,
    kSilent,
    kServing,
    kNoHealthService,  // the server does not implement health checks; counts as serving
    kNotServing,
    kNoSuchService,
    kDenied,  // UNAUTHENTICATED or PERMISSION_DENIED
    kFailed,
  };
  Kind kind = Kind::kNotAsked;
  std::string text;     // the status code and message, if `kind` is kDenied or kFailed
  int http_status = 0;  // the HTTP status of an answer that was not gRPC; otherwise zero
  // The error code, if the only answer was an RST_STREAM.
  std::optional<uint32_t> reset = {};
  // True if the response ended without the trailers that carry the gRPC status.
  bool lacks_trailers = false;
  // True if an Envoy proxy answered the health check itself, without forwarding it to a server.
  bool is_envoys_own = false;

  bool passes() const { return kind == Kind::kServing || kind == Kind::kNoHealthService; }
};

struct AddressObservation {
  // The address that was dialled. If a proxy is used, this is the proxy's address. Unset if only
  // gRPC knows which address was dialled.
  std::optional<Address> address;
  // The result of the TCP connect: zero if it succeeded, an errno if it failed, and unset if there
  // has been no answer.
  std::optional<int> connect_error;
  Tunnel tunnel;
  Reply plaintext;  // the answer to the HTTP/2 preface
  Reply tls;        // the answer to a TLS ClientHello
  Handshake handshake;
  Http2Fault http2 = Http2Fault::kNone;
  uint32_t goaway = 0;  // the error code, if the peer rejected our preface with a GOAWAY
  Verdict grpc;
  Health health;
  std::optional<std::string> on_connect_error;

  bool EitherReplyIs(Reply::Kind kind) const { return plaintext.kind == kind || tls.kind == kind; }
};

struct Lookup {
  enum class Kind { kNotAsked, kSilent, kFound, kNotFound, kFailed, kNoDescriptors };
  Kind kind = Kind::kNotAsked;
  std::string text;
  std::vector<Address> addresses;
  // The address family whose DNS query failed or got no answer: AF_INET for the A query, AF_INET6
  // if it was only the AAAA query, and AF_UNSPEC if neither. Applies only if `kind` is kFound or
  // kNotFound.
  int unanswered_family = AF_UNSPEC;
  absl::Duration asked_at = {};  // when the look-up began, on the monotonic clock
};

// Facts about this machine that may explain a failure to connect.
struct LocalFacts {
  // Other local addresses that listen on the port at which a connection was refused.
  std::vector<Address> open_elsewhere;
  // True if a local listener that did not answer has a full accept queue.
  bool queue_full = false;
  uint64_t descriptor_limit = 0;
  bool out_of_threads = false;
  // A remote address to which this machine itself refuses connections, as when a firewall rule
  // redirects them to a closed local port.
  std::optional<Address> redirected;
  // The DNS search list: the domains that the resolver appends to a name.
  std::string search_list;
};

// What a connection was carrying. kUpload: we had a backlog of data, which the peer was accepting.
// kDownload: there was no upload, and the peer was sending data.
enum class Traffic { kNone, kUpload, kDownload };

// Classifies the status message that gRPC gave a call whose connection broke.
enum class BreakText { kHangUp, kGoaway, kTimeout };

// What is known of the end of a connection that was in use.
struct Loss {
  bool peer_is_dead = false;
  // What the connection was carrying when it ended. Tracked only if gRPC sends keepalive pings.
  Traffic traffic = Traffic::kNone;
};

struct Observation {
  Lookup lookup;
  std::vector<AddressObservation> addresses;
  LocalFacts local;

  bool empty() const { return lookup.kind == Lookup::Kind::kNotAsked && addresses.empty(); }
  // Whether the look-up, or the connection to some address, had no answer.
  bool has_silence() const {
    return lookup.kind == Lookup::Kind::kSilent ||
           std::any_of(addresses.begin(), addresses.end(), [](const AddressObservation& one) {
             return !one.connect_error || one.tunnel.pending();
           });
  }
};

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_OBSERVATION_H_
