#ifndef REDIAL_DIAL_TUNNEL_EXCHANGE_H_
#define REDIAL_DIAL_TUNNEL_EXCHANGE_H_

#include <string>
#include <utility>

#include <absl/strings/string_view.h>

#include "diagnosis/observation.h"
#include "route/proxy.h"

namespace redial::internal {

// The client's side of asking a proxy for a tunnel, by HTTP's CONNECT or by SOCKS5. It does no I/O.
class TunnelExchange {
 public:
  // `proxy` must outlive this. `host` is the server's name or IP address.
  TunnelExchange(const Proxy& proxy, std::string host, int port);

  // Returns, and clears, the bytes that the caller must now send to the proxy.
  std::string TakeBytesToSend() { return std::exchange(to_send_, ""); }
  // Reads what the proxy has sent, and returns how many of these bytes were the proxy's own. Any
  // that follow those are the server's. `ended` means that no more will come.
  size_t Read(absl::string_view bytes, bool ended);
  // The result, whose pending() is true until the exchange is over.
  const Tunnel& tunnel() const { return tunnel_; }

 private:
  enum class SocksStep { kGreeting, kLogin, kRequest };

  size_t ReadHttp(absl::string_view bytes, bool ended);
  size_t ReadSocks(absl::string_view bytes, bool ended);
  // Returns the expected length of the proxy's answer to the current SOCKS5 step. The result can
  // grow as more of the answer arrives in `received_`.
  size_t SocksAnswerLength() const;
  void OnSocksAnswer();
  void SendSocksRequest();
  void Finish(Socks outcome);

  const Proxy& proxy_;
  const std::string host_;
  const int port_;
  SocksStep step_ = SocksStep::kGreeting;
  std::string to_send_;
  // The bytes received so far of the answer that is awaited.
  std::string received_;
  Tunnel tunnel_;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_TUNNEL_EXCHANGE_H_
