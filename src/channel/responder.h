#ifndef REDIAL_CHANNEL_RESPONDER_H_
#define REDIAL_CHANNEL_RESPONDER_H_

#include <netinet/in.h>

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "channel/dns_message.h"
#include "route/address.h"
#include "runtime/system.h"

namespace redial::internal {

constexpr const char* kSteeringDomain = ".redial.invalid";
// The answer while there is no address to dial. The kernel refuses it at once, and sends nothing.
// An empty answer would not do: it starts a backoff in gRPC's resolver that nothing can reset.
constexpr const char* kParkingAddress = "255.255.255.255";

class ResponderSocket;

// The name server for one channel's made-up name. It listens on loopback only. gRPC sends a query
// for each address family; here the two make one question, and get one answer.
class Responder {
 public:
  // Null if gRPC would not ask it. The first call finds that out by trying, so it is not for the
  // loop. Thread-safe.
  static std::unique_ptr<Responder> Make();
  Responder(const Responder&) = delete;
  Responder& operator=(const Responder&) = delete;
  // On the loop, once Listen has been called.
  ~Responder();

  // The gRPC target that leads here.
  std::string Uri(int port) const;

  // Keeps the port from going to another process while the channel may still ask there.
  std::shared_ptr<void> KeepPort() const { return socket_; }

  // The rest is for the loop only. `on_question` may answer at once, or later.
  void Listen(Task on_question);
  bool has_question() const { return has_question_; }
  // With no address, the answer is kParkingAddress.
  void Answer(const std::optional<Address>& address);
  // Whether the socket that asked is still open. An old gRPC closes it on reading the answer.
  bool IsAnswerUnread() const;

 private:
  friend class ResponderSocket;
  struct Received {
    DnsQuery query;
    sockaddr_in from;
  };

  explicit Responder(std::shared_ptr<ResponderSocket> socket);
  static bool GrpcAsks(std::unique_ptr<Responder> responder);
  void OnQuery(const Received& received);
  void Reply(const Received& received) const;

  const std::shared_ptr<ResponderSocket> socket_;
  const std::string name_;
  Task on_question_;
  std::array<std::optional<Received>, 2> queries_;  // of the latest question: A, then AAAA
  bool has_question_ = false;
  std::optional<Address> answer_;
};

}  // namespace redial::internal

#endif  // REDIAL_CHANNEL_RESPONDER_H_
