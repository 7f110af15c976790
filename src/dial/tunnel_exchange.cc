#include "dial/tunnel_exchange.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "dial/reply.h"

namespace redial::internal {
namespace {

using Kind = Reply::Kind;
using Pair = std::pair<absl::string_view, absl::string_view>;

// SOCKS5 protocol constants, from RFC 1928 and RFC 1929.
constexpr char kSocksVersion = 5;
constexpr char kNoLogin = 0;
constexpr char kPasswordLogin = 2;
constexpr char kLoginVersion = 1;
constexpr char kConnectCommand = 1;
constexpr char kIpv4 = 1;
constexpr char kName = 3;
constexpr char kIpv6 = 4;

// Builds the same CONNECT request as gRPC, since a proxy's rules may have been written for that. As
// in gRPC, a password in the proxy's address takes the place of the user's own headers.
std::string MakeConnectRequest(const Proxy& proxy, const std::string& server) {
  std::string request = absl::StrCat("CONNECT ", server, " HTTP/1.1\r\nHost: ", server,
                                     "\r\nUser-Agent: grpc-httpcli/0.0\r\n");
  if (!proxy.user_info.empty()) {
    return absl::StrCat(request, "Proxy-Authorization: Basic ", absl::Base64Escape(proxy.user_info),
                        "\r\n\r\n");
  }
  for (const absl::string_view line : absl::StrSplit(proxy.headers, '\n')) {
    const Pair header = absl::StrSplit(line, absl::MaxSplits(':', 1));
    if (header.first != line) absl::StrAppend(&request, header.first, ": ", header.second, "\r\n");
  }
  return request + "\r\n";
}

std::string WithLength(absl::string_view field) {
  return static_cast<char>(field.size()) + std::string(field);
}

Socks ReadSocksReplyCode(int code) {
  switch (code) {
    case 0:
      return Socks::kOpen;
    case 2:
      return Socks::kForbids;
    case 3:  // "network unreachable"
    case 4:  // "host unreachable"
    case 6:  // "TTL expired"
      return Socks::kServerUnreachable;
    case 5:
      return Socks::kServerRefuses;
    default:
      return Socks::kFails;
  }
}

}  // namespace

TunnelExchange::TunnelExchange(const Proxy& proxy, std::string host, int port)
    : proxy_(proxy), host_(std::move(host)), port_(port) {
  tunnel_.kind = Kind::kSilent;
  if (proxy.kind == Proxy::Kind::kHttp) {
    to_send_ = MakeConnectRequest(proxy, JoinHostPort(host_, port));
  } else if (proxy.user_info.empty()) {
    to_send_ = {kSocksVersion, 1, kNoLogin};
  } else {
    to_send_ = {kSocksVersion, 2, kNoLogin, kPasswordLogin};
  }
}

size_t TunnelExchange::Read(absl::string_view bytes, bool ended) {
  return proxy_.kind == Proxy::Kind::kHttp ? ReadHttp(bytes, ended) : ReadSocks(bytes, ended);
}

size_t TunnelExchange::ReadHttp(absl::string_view bytes, bool ended) {
  const size_t before = received_.size();
  absl::StrAppend(&received_, bytes);
  tunnel_ = ParseTunnelReply(received_, ended);
  return tunnel_.open() ? HeaderLength(received_) - before : bytes.size();
}

size_t TunnelExchange::ReadSocks(absl::string_view bytes, bool ended) {
  size_t used = 0;
  while (tunnel_.pending() && used < bytes.size()) {
    received_ += bytes[used++];
    if (received_.size() == SocksAnswerLength()) OnSocksAnswer();
  }
  if (!tunnel_.pending() || !ended) return used;
  tunnel_.kind = Kind::kClosed;
  if (step_ == SocksStep::kLogin) Finish(Socks::kFails);
  if (step_ == SocksStep::kRequest) Finish(Socks::kHangsUpOnRequest);
  return used;
}

size_t TunnelExchange::SocksAnswerLength() const {
  // The reply to a SOCKS5 request begins with four bytes: the version, the reply code, a reserved
  // zero and the type of the address that follows.
  constexpr size_t kHead = 4;
  constexpr size_t kPort = 2;
  const bool has_failed = received_.size() == 2 && received_[1] != 0;
  if (step_ != SocksStep::kRequest || has_failed) return 2;
  if (received_.size() <= kHead) return kHead + 1 + kPort;
  if (received_[3] == kName) return kHead + 1 + static_cast<uint8_t>(received_[kHead]) + kPort;
  return kHead + (received_[3] == kIpv6 ? 16 : 4) + kPort;
}

void TunnelExchange::OnSocksAnswer() {
  const std::string answer = std::exchange(received_, "");
  const char code = answer[1];
  if (step_ == SocksStep::kLogin)
    return code == 0 ? SendSocksRequest() : Finish(Socks::kRejectsPassword);
  if (answer[0] != kSocksVersion) return Finish(Socks::kNoAnswer);
  if (step_ == SocksStep::kRequest) return Finish(ReadSocksReplyCode(code));
  if (code == kNoLogin) return SendSocksRequest();
  if (code != kPasswordLogin || proxy_.user_info.empty()) return Finish(Socks::kWantsPassword);
  const Pair login = absl::StrSplit(proxy_.user_info, absl::MaxSplits(':', 1));
  to_send_ += kLoginVersion + WithLength(login.first) + WithLength(login.second);
  step_ = SocksStep::kLogin;
}

void TunnelExchange::SendSocksRequest() {
  to_send_ += {kSocksVersion, kConnectCommand, 0};
  if (const std::optional<Address> address = Address::FromIp(host_, port_)) {
    to_send_ += (address->family() == AF_INET ? kIpv4 : kIpv6) + std::string(address->ip());
  } else {
    to_send_ += kName + WithLength(host_);
  }
  to_send_ += {static_cast<char>(port_ >> 8), static_cast<char>(port_ & 0xff)};
  step_ = SocksStep::kRequest;
}

void TunnelExchange::Finish(Socks outcome) {
  tunnel_.kind = Kind::kOther;
  tunnel_.socks = outcome;
}

}  // namespace redial::internal
