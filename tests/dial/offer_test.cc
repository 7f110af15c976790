// A socket that has waited for gRPC to take it.
#include "dial/hand_off.h"
#include "dial/socket_calls.h"
#include "dial/tcp_dial.h"
#include "grpc/compat/early_goaway.h"
#include "runtime/process.h"
#include "support/sockets.h"
#include "support/testing.h"

namespace redial::test {
namespace {

using internal::Fd;
using internal::PollNow;

constexpr std::string_view kSettings{"\0\0\0\4\0\0\0\0\0", 9};
constexpr std::string_view kGoaway{"\0\0\10\7\0\0\0\0\0\x7f\xff\xff\xff\0\0\0\0", 17};

internal::Plan HandingOff() {
  internal::Plan plan;
  plan.supplies_sockets = true;
  return plan;
}

// The server says `first_words` on its first connection, and SETTINGS alone on later ones.
struct Offer {
  explicit Offer(const std::string& first_words)
      : server("127.0.0.1", port.number(), [this, first_words](int fd) {
          Send(fd, is_first.exchange(false) ? first_words : std::string(kSettings));
          StaySilent(fd);
        }) {
    const int awaited = first_words.empty() ? POLLOUT : POLLIN;
    EXPECT_TRUE(Eventually([&] { return !is_first && PollNow(dial.fd(), awaited) != 0; }));
    hand_off.Offer(dial.fd(), dial.address());
  }

  const Port port;
  std::atomic<bool> is_first = true;
  const TcpServer server;
  internal::TcpDial dial{*internal::Address::FromIp("127.0.0.1", port.number()), false};
  internal::HandOff hand_off{HandingOff()};
  const Fd grpcs{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

TEST(Offer, IsTakenUnlessTheServerHasSaidGoaway) {
  Offer greeted{std::string(kSettings)};
  EXPECT_TRUE(greeted.hand_off.Mutate(greeted.grpcs.get(), internal::HasEarlyGoaway));
  EXPECT_EQ(Receive(greeted.grpcs.get()), kSettings);

  Offer draining(std::string(kSettings).append(kGoaway));
  EXPECT_FALSE(draining.hand_off.Mutate(draining.grpcs.get(), internal::HasEarlyGoaway));
  EXPECT_NE(PollNow(draining.dial.fd(), POLLRDHUP) & POLLRDHUP, 0);
}

TEST(Offer, IsRenewedIfTheServerHasSpoken) {
  Offer offer(std::string(kSettings).append(kGoaway));
  offer.hand_off.RenewOffer();
  ASSERT_TRUE(offer.hand_off.Mutate(offer.grpcs.get(), internal::HasEarlyGoaway));
  ASSERT_TRUE(Eventually([&] { return PollNow(offer.grpcs.get(), POLLIN) != 0; }));
  EXPECT_EQ(Receive(offer.grpcs.get()), kSettings);
}

TEST(Offer, IsKeptIfTheServerAwaitsTheClient) {
  Offer offer("");
  offer.hand_off.RenewOffer();
  ASSERT_TRUE(offer.hand_off.Mutate(offer.grpcs.get(), internal::HasEarlyGoaway));
  shutdown(offer.grpcs.get(), SHUT_WR);
  ASSERT_TRUE(Eventually([&] { return PollNow(offer.grpcs.get(), POLLIN) != 0; }));
  EXPECT_EQ(Receive(offer.grpcs.get()), "");
}

// Hands a socket over, ends it, and has gRPC dial again before redial has seen how the handshake
// went. Returns whether the socket then counts as one that may have carried calls.
bool CountsAsUsedAfterASuddenRedial(const std::string& first_words, bool is_withdrawn_first) {
  Offer offer(first_words);
  EXPECT_TRUE(offer.hand_off.Mutate(offer.grpcs.get(), internal::HasEarlyGoaway));
  shutdown(offer.grpcs.get(), SHUT_WR);
  EXPECT_TRUE(Eventually([&] { return PollNow(offer.grpcs.get(), POLLRDHUP) != 0; }));
  if (is_withdrawn_first) offer.hand_off.Withdraw();
  const Fd next(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  EXPECT_FALSE(offer.hand_off.Mutate(next.get(), internal::HasEarlyGoaway));
  return offer.hand_off.sockets().times_used() > 0;
}

TEST(Offer, MayHaveCarriedCallsOnlyIfTheServerHasSpoken) {
  ASSERT_TRUE(internal::StartRuntime().ok());
  for (const bool is_withdrawn_first : {false, true}) {
    EXPECT_FALSE(CountsAsUsedAfterASuddenRedial("", is_withdrawn_first));
    EXPECT_TRUE(CountsAsUsedAfterASuddenRedial(std::string(kSettings), is_withdrawn_first));
  }
}

TEST(Offer, StaysInDoubtIfItIsWithdrawnWhileTheServerMayStillSpeak) {
  Offer offer("");
  ASSERT_TRUE(offer.hand_off.Mutate(offer.grpcs.get(), internal::HasEarlyGoaway));
  offer.hand_off.Withdraw();
  EXPECT_TRUE(offer.hand_off.sockets().has_unproven());
}

}  // namespace
}  // namespace redial::test
