// Steering. gRPC's resolver asks the responder for an address whenever the channel first wakes, a
// connection breaks or a dial fails, and never otherwise. So a question is both the news that a
// dial has failed and the only chance to change the address. It is left open until there is
// something new to say.
//
// gRPC keeps its last address, and dials it whenever anything wakes the channel. So a connection is
// accepted only if it is known to be to the address that is wanted. The parking address drops
// others.
#include "channel/address_check.h"
#include "channel/arguments.h"
#include "channel/dialer.h"
#include "channel/responder.h"
#include "runtime/loop.h"
#include "runtime/process.h"
#include "runtime/turns.h"

namespace redial::internal {
namespace {

// Under c-ares's shortest timeout, which is a second.
constexpr absl::Duration kLongestOpenQuestion = absl::Milliseconds(800);
// A channel that wakes dials the address that it has. As a rule, this lets it take in a new one
// first.
constexpr absl::Duration kLetAnswerArrive = absl::Milliseconds(1);
// The question that follows a break or a failure is on its way for at most this long.
constexpr absl::Duration kLetQuestionArrive = absl::Milliseconds(200);
// A parked channel is woken again and again until it asks, at doubling intervals from this one.
constexpr absl::Duration kFirstWakeInterval = absl::Milliseconds(2);
// Past this one, its resolver has failed, as it does when the process has no descriptor for it.
constexpr absl::Duration kLongestWakeInterval = absl::Seconds(2);
// A dial that a call has set off at a break is given this long before its address is taken away.
constexpr absl::Duration kLetDialEnd = absl::Milliseconds(200);
// Earlier releases leak the socket of a handshake whose address is taken away.
constexpr int kFirstReleaseWithoutLeak = 1053;
// Each question costs gRPC a socket and, with an old c-ares, tens of KiB that the process then
// keeps. So a crowd of channels wakes by turns. A turn ends with the dial, or after this long.
constexpr int kMostWakesAtOnce = 32;
constexpr absl::Duration kLongestTurn = absl::Milliseconds(60);

// Without ::1, gRPC neither asks for IPv6 addresses nor dials them.
bool GrpcDialsIpv6() {
  static const bool kHasIpv6 = [] {
    const Address loopback = *Address::FromIp("::1", 0);
    const Fd fd(socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    return bind(fd.get(), loopback.data(), loopback.size()) == 0;
  }();
  return kHasIpv6;
}

class SteeredDialer : public Dialer {
 public:
  SteeredDialer(const Plan& plan, std::weak_ptr<grpc::Channel> channel,
                std::unique_ptr<Responder> responder, Dialer::Listener listener)
      : Dialer(plan, std::move(channel), std::move(listener)), responder_(std::move(responder)) {
    responder_->Listen([this] { OnQuestion(); });
  }

  void Dial(const std::optional<Address>& address, bool patient) override {
    if (address->family() == AF_INET6 && !GrpcDialsIpv6()) return ReportFailure(/*silent=*/false);
    patient = patient && HasAddress() && given_ == address;
    if (!patient) {
      began_ = Now();
      silent_dials_ = 0;
    }
    wanted_ = address;
    patient_ = patient;
    Enter(Phase::kOffering);
    // gRPC jitters its own limit by a fifth. This one is for a failure that it does not report.
    limit_.Set(
        Now() + (kSlowHandshakeFactor + 1) * plan_.options.attempt_timeout + kLongestOpenQuestion,
        [this] { Fail(); });
    if (responder_->has_question()) return Offer();
    if (AcceptIfWanted()) return;
    if (!HasAddress()) return WakeInTurn();
    if (State() == GRPC_CHANNEL_IDLE || !patient) return WakeUnlessAsked();
    Enter(Phase::kDialling);  // gRPC has gone straight on to another dial
  }

  void Park() override {
    Enter(Phase::kParked);
    limit_.Cancel();
    if (parked_) return;
    if (responder_->has_question()) return Withdraw();
    if (HasAddress() && State() == GRPC_CHANNEL_TRANSIENT_FAILURE) WakeUnlessAsked();
  }

 private:
  enum class Phase {
    kParked,     // gRPC is to have no address
    kOffering,   // `wanted_` waits for a question
    kDialling,   // gRPC has `wanted_`
    kFailed,     // gRPC keeps `wanted_`, and may have gone on to another dial of it
    kConnected,  // also after a break: a call that slips through then can reconnect as usual
  };

  bool HasAddress() const { return given_ && !parked_; }
  bool HasWantedAddress() const {
    return HasAddress() && given_ == wanted_ && phase_ != Phase::kParked &&
           phase_ != Phase::kConnected;
  }

  void OnReady() override {
    if (AcceptIfWanted()) return;
    // Only an answer can drop a connection. Without a question, it is this one or none.
    give_in_.Set(Now() + kLetQuestionArrive, [this] {
      if (!HasAddress() || responder_->has_question() || State() != GRPC_CHANNEL_READY) return;
      wanted_ = given_;
      Enter(Phase::kDialling);
      AcceptIfWanted();
    });
  }

  // gRPC does not ask again about a failure that comes while its previous question is open.
  void OnNotReady(grpc_connectivity_state state) override {
    if (phase_ == Phase::kDialling && failure_shows_ && state == GRPC_CHANNEL_TRANSIENT_FAILURE)
      Fail();
  }

  // True if the channel has a connection that has been accepted, now or before.
  bool AcceptIfWanted() {
    if (Refresh() == GRPC_CHANNEL_READY && !accepted() && HasWantedAddress()) {
      Enter(Phase::kConnected);
      limit_.Cancel();
      give_in_.Cancel();
      Accept(given_);
    }
    return accepted();
  }

  void Enter(Phase phase) {
    phase_ = phase;
    failure_shows_ = false;
    wake_.Cancel();
    if (phase == Phase::kDialling) return;
    turn_limit_.Cancel();
    turn_.reset();
  }

  void OnQuestion() {
    wake_.Cancel();
    asked_at_ = Now();
    // A failing gRPC would ask thousands of times a second if each question were answered at once.
    expiry_.Set(asked_at_ + kLongestOpenQuestion, [this] {
      Give(HasWantedAddress() && State() != GRPC_CHANNEL_IDLE ? given_ : std::nullopt);
    });
    if (phase_ == Phase::kOffering) return Offer();
    if (phase_ == Phase::kParked && !parked_) return Withdraw();
    if (phase_ == Phase::kDialling) return Fail();
    if (phase_ == Phase::kConnected) Refresh();  // this can be the first news of a break
  }

  void Offer() {
    if (AcceptIfWanted()) return;
    const grpc_connectivity_state state = State();
    const bool failed = state == GRPC_CHANNEL_TRANSIENT_FAILURE;
    // Nothing but the next question shows that gRPC has let go of another address. And it would sit
    // out its own backoff for this one, if it has failed already.
    if (HasWantedAddress() ? failed && !patient_ : HasAddress() || state == GRPC_CHANNEL_READY)
      return Withdraw();
    Enter(Phase::kDialling);
    if (!patient_) began_ = Now();
    failure_shows_ = !parked_ && !failed;
    Give(wanted_);
    if (state == GRPC_CHANNEL_IDLE)
      wake_.Set(Now() + kLetAnswerArrive, [this] { Wake(/*skip_backoff=*/false); });
  }

  // Answers with the parking address. If another is on offer, it has gRPC ask again.
  void Withdraw() {
    if (HasAddress() && IsDiallingForACall() && Now() < asked_at_ + kLetDialEnd)
      return wake_.Set(Now() + kLetAnswerArrive, [this] { Withdraw(); });
    Give(std::nullopt);
    if (phase_ == Phase::kOffering)
      wake_.Set(Now() + kLetAnswerArrive, [this] { WakeUntilAsked(kFirstWakeInterval); });
  }

  // The address check takes a connection to be to the address in force when it first sees a call
  // there, so that call has to get to it before the address changes.
  bool IsDiallingForACall() const {
    const grpc_connectivity_state state = State();
    return state == GRPC_CHANNEL_CONNECTING ||
           (state == GRPC_CHANNEL_READY && AddressCheck::IsNeeded(plan_) && !call_has_arrived());
  }

  // Any other answer would drop a connection that has been accepted.
  void Give(const std::optional<Address>& address) {
    expiry_.Cancel();
    if (!accepted() || State() != GRPC_CHANNEL_READY) {
      parked_ = !address;
      if (address) given_ = address;
    }
    if (HasAddress()) ReportGiving(*given_);
    responder_->Answer(parked_ ? std::nullopt : given_);
  }

  void WakeInTurn() {
    static auto* const kTurns = new Turns(kMostWakesAtOnce);
    turn_ = kTurns->Take([this] {
      turn_limit_.Set(Now() + kLongestTurn, [this] { turn_.reset(); });
      if (phase_ == Phase::kOffering) WakeUntilAsked(kFirstWakeInterval);
    });
  }

  // Dialling the parking address fails at once, and makes gRPC ask.
  void WakeUntilAsked(absl::Duration interval) {
    if (interval > kLongestWakeInterval) return Fail();
    wake_.Set(Now() + interval, [this, interval] { WakeUntilAsked(2 * interval); });
    // Until it has read the answer, it would begin a handshake with its old address.
    if (GrpcRelease() < kFirstReleaseWithoutLeak && interval < kLetQuestionArrive &&
        responder_->IsAnswerUnread())
      return;
    Wake(/*skip_backoff=*/true);
  }

  // gRPC still has its old address, so it is woken only as a last resort.
  void WakeUnlessAsked() {
    wake_.Set(Now() + kLetQuestionArrive, [this] { Wake(/*skip_backoff=*/true); });
  }

  void Fail() {
    Enter(Phase::kFailed);
    limit_.Cancel();
    const Time now = Now();
    ReportFailure(now - std::exchange(began_, now) >= Allowance(silent_dials_++));
  }

  const std::unique_ptr<Responder> responder_;
  Phase phase_ = Phase::kParked;
  std::optional<Address> wanted_;
  std::optional<Address> given_;  // the latest real address that gRPC was told
  bool parked_ = false;           // since then, it has been told the parking address
  bool patient_ = false;
  Time asked_at_;
  Time began_;                  // gRPC's present dial
  int silent_dials_ = 0;        // before it, in a row
  bool failure_shows_ = false;  // TRANSIENT_FAILURE can only mean that this dial has failed
  Timer expiry_;
  Timer wake_;
  Timer limit_;
  Timer give_in_;
  Timer turn_limit_;
  Job turn_;
};

}  // namespace

std::unique_ptr<Dialer> MakeSteeredDialer(const Plan& plan, std::weak_ptr<grpc::Channel> channel,
                                          std::unique_ptr<Responder> responder,
                                          Dialer::Listener listener) {
  return std::make_unique<SteeredDialer>(plan, std::move(channel), std::move(responder),
                                         std::move(listener));
}

}  // namespace redial::internal
