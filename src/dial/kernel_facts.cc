#include "dial/kernel_facts.h"

#include <linux/tcp.h>
#include <netinet/in.h>

#include "dial/listeners.h"
#include "dial/socket_calls.h"
#include "dial/tcp_dial.h"
#include "options/environment.h"

namespace redial::internal {
namespace {

// Loopback nearly always answers at once. This is for a machine that is very busy.
constexpr int kWaitForLoopbackMs = 500;

bool AwaitOnLoopback(int fd, int16_t events) {
  pollfd one{fd, events, 0};
  int ready = 0;
  while ((ready = poll(&one, 1, kWaitForLoopbackMs)) < 0 && errno == EINTR) {
  }
  return ready == 1;
}

// A connection from this process to itself, dialled as redial dials a server.
class LoopbackPair {
 public:
  explicit LoopbackPair(const char* host) {
    const Address any_port = *Address::FromIp(host, 0);
    const Fd listener(socket(any_port.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (bind(listener.get(), any_port.data(), any_port.size()) != 0 ||
        listen(listener.get(), 1) != 0)
      return;
    const std::optional<Address> bound = OwnAddress(listener.get());
    if (!bound) return;
    client_.emplace(*bound, /*tests_port_only=*/false);
    if (!client_->Poll()) AwaitOnLoopback(client(), POLLOUT);
    if (client_->Poll() != 0 || !AwaitOnLoopback(listener.get(), POLLIN)) return;
    server_ = Fd(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    // Make close() reset the connection, so that no port is left in TIME_WAIT.
    SetOption(server(), SOL_SOCKET, SO_LINGER, linger{1, 0});
  }

  bool is_connected() const { return static_cast<bool>(server_); }
  int client() const { return client_->fd(); }
  int server() const { return server_.get(); }

 private:
  std::optional<TcpDial> client_;
  Fd server_;
};

// When redial hands gRPC a connected socket, gRPC still calls connect() on that socket. gRPC passes
// the channel's target, which can be the dummy address 255.255.255.255. This function makes the
// same call on the client's socket. Returns true if the call succeeds and the socket keeps its
// original connection.
bool SurvivesSecondConnect(const LoopbackPair& pair) {
  const std::optional<Address> before = OwnAddress(pair.client());
  const std::string nowhere = BytesAsGrpcDials(*Address::FromIp("255.255.255.255", 1));
  const int result =
      connect(pair.client(), reinterpret_cast<const sockaddr*>(nowhere.data()), nowhere.size());
  // A preloaded library may report success, and have put another connection in this one's place.
  return result == 0 && before && OwnAddress(pair.client()) == before;
}

HandOffSupport FindHandOffSupport() {
  const LoopbackPair ipv4("127.0.0.1");
  if (!ipv4.is_connected() || !SurvivesSecondConnect(ipv4)) return HandOffSupport::kNone;
  const LoopbackPair ipv6("::1");
  return ipv6.is_connected() && !SurvivesSecondConnect(ipv6) ? HandOffSupport::kIpv4Only
                                                             : HandOffSupport::kFull;
}

// Sends a byte each way, and returns whether TCP_INFO shows both.
bool ReportsTraffic(const LoopbackPair& pair) {
  if (send(pair.client(), "?", 1, MSG_NOSIGNAL) != 1 || !AwaitOnLoopback(pair.server(), POLLIN) ||
      send(pair.server(), "!", 1, MSG_NOSIGNAL) != 1 || !AwaitOnLoopback(pair.client(), POLLIN))
    return false;
  const auto info = GetOption<tcp_info>(pair.client(), IPPROTO_TCP, TCP_INFO);
  return info.tcpi_data_segs_in > 0 && info.tcpi_bytes_acked > 0;
}

HandOffSupport TestKernelsHandOff() {
  static const HandOffSupport kSupport = FindHandOffSupport();
  return kSupport;
}

}  // namespace

bool LacksTcpInfo() {
  static const bool kLacks = [] {
    const LoopbackPair pair("127.0.0.1");
    return !pair.is_connected() || !ReportsTraffic(pair);
  }();
  return kLacks;
}

void AddKernelFacts(DriverFacts& facts) {
  const bool may_hand_off = facts.calls_mutator && !HandOffIsTurnedOff();
  facts.hand_off = may_hand_off ? TestKernelsHandOff() : HandOffSupport::kNone;
  if (facts.hand_off == HandOffSupport::kIpv4Only) facts.reaches_ipv6 = HasIpv6Network();
  facts.lacks_tcp_info = LacksTcpInfo();
}

}  // namespace redial::internal
