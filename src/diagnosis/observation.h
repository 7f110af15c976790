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
// begun and has no answer yet reads as silent, so an observation can be explained at any moment.
namespace redial::internal {

// A peer's answer to our opening bytes.
struct Reply {
  enum class Kind { kNotAsked, kSilent, kClosed, kHttp2, kHttp1, kTls, kOther };
  Kind kind = Kind::kNotAsked;
  std::string text;  // for kHttp1 and kOther, the first line
  int status = 0;    // for kHttp1
  // For kSilent and kClosed: some bytes came, but too few to tell the protocol by.
  bool is_partial = false;
};

// How far a SOCKS5 proxy has let a request for a tunnel go.
enum class Socks {
  kNoAnswer,  // no SOCKS5 answer came; Tunnel::kind says what came instead
  kOpen,
  kWantsPassword,  // or another way of signing in
  kRejectsPassword,
  kHangsUpOnRequest,  // after it had admitted this client
  kForbids,
  kServerRefuses,
  kServerUnreachable,
  kFails,         // for another reason, or none
  kNameNotFound,  // the look-up of the server's name, on this machine, found no such name
  kLookUpFailed,  // that look-up failed or had no answer
};

// A proxy's answer to a request for a tunnel. Its own words are never kept: they could echo the
// password.
struct Tunnel {
  Reply::Kind kind = Reply::Kind::kNotAsked;
  int status = 0;
  // The authentication schemes that the proxy offers, such as "NTLM or Negotiate".
  std::string schemes;
  bool unknown_name = false;  // it says that it cannot resolve the server's name
  Socks socks = Socks::kNoAnswer;

  bool open() const { return status / 100 == 2 || socks == Socks::kOpen; }
  bool pending() const { return kind == Reply::Kind::kSilent; }
  bool failed() const { return kind != Reply::Kind::kNotAsked && !pending() && !open(); }
  // Whether it has turned this client away for its password, or for lack of one.
  bool refuses_login() const {
    return status == 401 || status == 407 || socks == Socks::kWantsPassword ||
           socks == Socks::kRejectsPassword;
  }
};

// What followed a peer's HTTP/2 greeting.
enum class Http2Fault {
  kNone,
  kOpeningRejected,  // the peer hung up instead of acknowledging our SETTINGS
  kLargeFrameLost,   // it acknowledged SETTINGS, but not a PING sent after a large frame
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
  bool has_alt_names = false;          // of any type
  bool name_matches = false;
  bool roots_known = false;  // it was checked against the roots that gRPC uses
  bool unknown_issuer = false;
  bool self_signed = false;
  bool namesake_root = false;  // a trusted root has the issuer's name, but did not sign it
  bool wrong_usage = false;
  std::optional<BadDate> bad_date;
  std::string weakness;  // a key or a signature that is too weak
  std::string other_flaw;
};

// What can be seen, from this side, to be wrong with the client's own certificate.
struct OwnCertificate {
  std::optional<BadDate> bad_date;
  bool wrong_usage = false;
  bool weak = false;
  std::string issuer;
  // The issuers that the server says it accepts. Empty if ours is among them.
  std::string wanted_issuers;
};

// What a TLS handshake showed.
struct Handshake {
  std::optional<Certificate> certificate;
  OwnCertificate own;
  bool wants_certificate = false;
  bool sent_certificate = false;
  bool accepted = false;  // the server went on in a way that it would not after a rejection
  bool finished = false;
  std::string agreed;  // the version and the cipher
  std::string alert;   // from the server, in OpenSSL's words
  std::string error;   // why it broke off
  Reply inner;         // the answer to the HTTP/2 preface, sent inside TLS
};

// The result of connecting a gRPC channel, with the user's credentials, to one address.
struct Verdict {
  enum class Kind { kNotAsked, kSilent, kFailed, kConnected };
  Kind kind = Kind::kNotAsked;
  std::string text;  // gRPC's own words for a failure, if it has given any
  // True if redial has seen, on a socket, that the peer hung up.
  bool peer_hung_up = false;
  // For kSilent: true if gRPC is known not to have sent a byte, so that no answer could have come.
  bool has_sent_nothing = false;
};

// How a call to the health service ended, as a driver reports it.
struct HealthReply {
  absl::StatusCode code = absl::StatusCode::kOk;
  std::string message;
  std::optional<int> serving_status;  // from the response, which can come with a failed status too
  std::map<std::string, std::string> trailers;
};

struct Health {
  enum class Kind {
    kNotAsked,
    kSilent,
    kServing,
    kNoHealthService,  // a gRPC server said so; this counts as serving
    kNotServing,
    kNoSuchService,
    kDenied,  // UNAUTHENTICATED or PERMISSION_DENIED
    kFailed,
  };
  Kind kind = Kind::kNotAsked;
  std::string text;     // for kDenied and kFailed: the code and the message
  int http_status = 0;  // if the answer was HTTP's, not gRPC's
  // The error code, if the only answer was an RST_STREAM.
  std::optional<uint32_t> reset = {};
  bool lacks_trailers = false;  // the stream ended without the status that gRPC needs
  bool is_envoys_own = false;   // Envoy wrote the status, and asked no server

  bool passes() const { return kind == Kind::kServing || kind == Kind::kNoHealthService; }
};

struct AddressObservation {
  // The address that was dialled, which is the proxy's if there is one. Unset if only gRPC knows
  // it.
  std::optional<Address> address;
  std::optional<int> connect_error;  // an errno; zero: open; unset: silent
  Tunnel tunnel;
  Reply plaintext;  // the answer to the HTTP/2 preface
  Reply tls;        // the answer to a TLS ClientHello
  Handshake handshake;
  Http2Fault http2 = Http2Fault::kNone;
  uint32_t goaway = 0;  // the error code, if the peer rejected our preface with a GOAWAY
  Verdict grpc;
  Health health;
  std::optional<std::string> on_connect_error;
};

struct Lookup {
  enum class Kind { kNotAsked, kSilent, kFound, kNotFound, kFailed, kNoDescriptors };
  Kind kind = Kind::kNotAsked;
  std::string text;
  std::vector<Address> addresses;
  // For kFound and kNotFound: the address family, if any, of which nothing was learnt.
  int unanswered_family = AF_UNSPEC;
  absl::Duration asked_at = {};  // on the monotonic clock
};

// What this machine says about itself.
struct LocalFacts {
  std::vector<Address> open_elsewhere;  // where else a port that refused is open
  bool queue_full = false;              // a listener that is silent has no room for connections
  uint64_t descriptor_limit = 0;
  bool out_of_threads = false;
  std::optional<Address> redirected;  // a remote address whose refusal came from this machine
  std::string search_list;            // the domains that are tried after a name
};

// What a connection was carrying. kUpload: we had a backlog of data, which the peer was accepting.
// kDownload: there was no upload, and the peer was sending data.
enum class Traffic { kNone, kUpload, kDownload };

// Which of gRPC's texts for a broken connection a call has ended with.
enum class BreakText { kHangUp, kGoaway, kTimeout };

// What is known of the end of a connection that was in use.
struct Loss {
  bool peer_is_dead = false;
  Traffic traffic = Traffic::kNone;  // followed only if gRPC sends keepalive pings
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
