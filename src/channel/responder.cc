#include "channel/responder.h"

#include <arpa/inet.h>
#include <sys/epoll.h>

#include <atomic>
#include <future>
#include <unordered_map>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <grpcpp/create_channel.h>

#include "channel/state_watch.h"
#include "probe/lookup.h"
#include "runtime/loop.h"

namespace redial::internal {
namespace {

// If all of them ask at once, their queries still fit in the socket's buffer. One that was dropped
// would be sent again only after seconds.
constexpr int kNamesPerSocket = 64;
constexpr auto kWaitForFirstQuestion = std::chrono::seconds(2);

}  // namespace

// Shared by several responders, and closed with the last.
class ResponderSocket {
 public:
  // A socket with room for one more name, or null. Thread-safe.
  static std::shared_ptr<ResponderSocket> Take() {
    static std::mutex mutex;
    static auto* const kLatest = new std::weak_ptr<ResponderSocket>;
    const std::lock_guard lock(mutex);
    std::shared_ptr<ResponderSocket> socket = kLatest->lock();
    if (!socket || socket->users >= kNamesPerSocket) {
      auto fresh = std::make_unique<ResponderSocket>();
      if (!fresh->Bind()) return nullptr;
      socket.reset(fresh.release(),
                   [](ResponderSocket* unused) { Post([unused] { delete unused; }); });
      *kLatest = socket;
    }
    ++socket->users;
    return socket;
  }

  void Listen(const std::string& name, Responder* responder) {
    names[name] = responder;
    if (!std::exchange(listening_, true)) watch_.Set(fd_.get(), EPOLLIN, [this] { Read(); });
  }

  int port() const { return ntohs(address_.sin_port); }
  void Send(const std::string& packet, const sockaddr_in& to) const {
    sendto(fd_.get(), packet.data(), packet.size(), 0, reinterpret_cast<const sockaddr*>(&to),
           sizeof(to));
  }

  std::atomic<int> users = 0;
  std::unordered_map<std::string, Responder*> names;  // loop only

 private:
  // Loopback delivers at once, so a packet to itself shows whether a sandbox forbids UDP.
  bool Bind() {
    auto* address = reinterpret_cast<sockaddr*>(&address_);
    socklen_t size = sizeof(address_);
    if (bind(fd_.get(), address, size) != 0 || getsockname(fd_.get(), address, &size) != 0)
      return false;
    Send("?", address_);
    char echo = 0;
    return recv(fd_.get(), &echo, 1, 0) == 1;
  }

  void Read() {
    std::array<char, 512> packet;
    for (int i = 0; i < 2 * kNamesPerSocket; ++i) {
      sockaddr_in from{};
      socklen_t from_size = sizeof(from);
      const ssize_t size = recvfrom(fd_.get(), packet.data(), packet.size(), 0,
                                    reinterpret_cast<sockaddr*>(&from), &from_size);
      if (size < 0) return;
      const std::optional<DnsQuery> query =
          ParseDnsQuery({packet.data(), static_cast<size_t>(size)});
      if (!query) continue;
      if (const auto found = names.find(query->name); found != names.end()) {
        found->second->OnQuery({*query, from});
      } else if (absl::EndsWith(query->name, kSteeringDomain)) {
        Send(MakeDnsRefusal(*query), from);  // the channel has outlived its connection
      }
    }
  }

  const Fd fd_{socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  sockaddr_in address_{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  bool listening_ = false;
  FdWatch watch_;
};

std::unique_ptr<Responder> Responder::Make() {
  const auto make = [] {
    std::shared_ptr<ResponderSocket> socket =
        GrpcUsesSystemResolver() ? nullptr : ResponderSocket::Take();
    return std::unique_ptr<Responder>(socket != nullptr ? new Responder(socket) : nullptr);
  };
  std::unique_ptr<Responder> responder = make();
  if (!responder) return nullptr;
  static const bool kGrpcAsks = GrpcAsks(make());
  return kGrpcAsks ? std::move(responder) : nullptr;
}

// A gRPC that was built without c-ares, or is kept from using DNS over UDP, never asks.
bool Responder::GrpcAsks(std::unique_ptr<Responder> responder) {
  if (!responder) return false;
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const auto channel =
      grpc::CreateCustomChannel(responder->Uri(1), grpc::InsecureChannelCredentials(), arguments);
  const auto asked = std::make_shared<std::promise<bool>>();
  std::future<bool> result = asked->get_future();
  const auto tell = [asked, told = std::make_shared<bool>()](bool answer) {
    if (!std::exchange(*told, true)) asked->set_value(answer);
  };
  std::shared_ptr<Responder> shared = std::move(responder);
  auto watch = std::make_shared<StateWatch>(
      channel, StateWatch::Listener{[] {}, [] {}, [tell](auto /*state*/) { tell(false); }});
  Dispatch([shared, watch, channel, tell] {
    shared->Listen([tell] { tell(true); });
    channel->GetState(/*try_to_connect=*/true);
    watch->Start();
  });
  const bool asks =
      result.wait_for(kWaitForFirstQuestion) == std::future_status::ready && result.get();
  Post([shared = std::move(shared), watch = std::move(watch)] {});
  return asks;
}

// Only this process knows the name, so no other can pose as the channel.
Responder::Responder(std::shared_ptr<ResponderSocket> socket)
    : socket_(std::move(socket)),
      name_(absl::StrCat("c", absl::Hex(FreshSeed()), kSteeringDomain)) {}

Responder::~Responder() {
  if (on_question_) socket_->names.erase(name_);
  --socket_->users;
}

std::string Responder::Uri(int port) const {
  return absl::StrCat("dns://127.0.0.1:", socket_->port(), "/", name_, ".:", port);
}

void Responder::Listen(Task on_question) {
  on_question_ = std::move(on_question);
  socket_->Listen(name_, this);
}

void Responder::Answer(const std::optional<Address>& address) {
  answer_ = address;
  has_question_ = false;
  for (const std::optional<Received>& received : queries_) {
    if (received) Reply(*received);
  }
}

bool Responder::IsAnswerUnread() const {
  const std::optional<Received>& asker = queries_[0];
  if (!asker) return false;
  const Fd fd(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return bind(fd.get(), reinterpret_cast<const sockaddr*>(&asker->from), sizeof(asker->from)) !=
             0 &&
         errno == EADDRINUSE;
}

void Responder::OnQuery(const Received& received) {
  const DnsQuery& query = received.query;
  if (query.type != DnsQuery::kTypeA && query.type != DnsQuery::kTypeAaaa) return Reply(received);
  std::optional<Received>& earlier = queries_[query.type == DnsQuery::kTypeA ? 0 : 1];
  const bool sent_again =
      earlier && earlier->query.id == query.id && earlier->from.sin_port == received.from.sin_port;
  const bool second_half = !earlier && (queries_[0] || queries_[1]);
  const bool is_new = !has_question_ && !sent_again && !second_half;
  if (is_new) queries_ = {};
  earlier = received;
  has_question_ = has_question_ || is_new;
  if (!has_question_) return Reply(received);
  if (is_new) on_question_();
}

void Responder::Reply(const Received& received) const {
  const Address address = answer_ ? *answer_ : *Address::FromIp(kParkingAddress, 0);
  const bool fits =
      received.query.type == (address.family() == AF_INET ? DnsQuery::kTypeA : DnsQuery::kTypeAaaa);
  socket_->Send(MakeDnsAnswer(received.query, fits ? address.ip() : ""), received.from);
}

}  // namespace redial::internal
