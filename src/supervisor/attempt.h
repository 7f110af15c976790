#ifndef REDIAL_SUPERVISOR_ATTEMPT_H_
#define REDIAL_SUPERVISOR_ATTEMPT_H_

#include <optional>
#include <vector>

#include "dial/dial.h"
#include "dial/race.h"
#include "options/plan.h"
#include "supervisor/address_book.h"

namespace redial::internal {

// The dependencies shared by a supervisor and its helper objects. Each dependency outlives the
// supervisor and its helpers.
struct Context {
  const Plan& plan;
  World& world;
  Driver& driver;
  // Call this when something has changed, to have Supervisor::Update() run.
  const Task& on_news;
};

// One try at getting gRPC connected: a DNS look-up, a race of TCP connections to the addresses, and
// gRPC's handshake on the socket that wins. If that handshake fails, the other addresses are tried.
// The attempt makes progress only in Advance(), and destroying it cancels it. It reports only
// failure: the supervisor learns of success from the channel's state.
class Attempt {
 public:
  enum class Step { kLookUp, kConnect, kHandshake };

  // What a new attempt needs to know about earlier attempts and about the previous connection.
  struct History {
    // How many handshakes in a row have gone unanswered. The handshake timeout grows with this.
    int silent_handshakes = 0;
    // The addresses of the unanswered handshakes, most recent last. They are tried after all
    // others.
    std::vector<Address> silent_addresses;
    // The server of a connection that has just ended. It is dialled again unless the DNS look-up of
    // the target answers promptly.
    std::optional<Address> previous_server;
  };

  // The supervisor's instructions for this one attempt.
  struct Orders {
    // An address that is known to connect. If it is set, no other is tried.
    std::optional<Address> only_address;
    // If true, the attempt ends without connecting, so that a probe (a diagnostic connection) can
    // be made in its place. The exception is a DNS look-up that returns new addresses: the attempt
    // then connects as usual.
    bool yields_to_probe = false;
    // True if the previous attempt found nothing listening.
    bool follows_refusal = false;
    // True for the first attempt in the channel's life.
    bool is_first = false;
  };

  struct Failure {
    Step step;
    // What the attempt observed. It is enough to diagnose the failure, unless `step` is kHandshake,
    // in which case a probe is needed.
    Observation seen;
    // Set if `step` is kHandshake: how the handshake failed and, if it got no answer, the address
    // that did not answer.
    std::optional<Dial::Failure> how;
    std::optional<Address> address;
    // An address that connects, but whose health check does not pass.
    std::optional<Address> unhealthy;
    // True if the attempt was skipped so that a probe can run instead (see
    // Orders::yields_to_probe). No other field is then set.
    bool yielded = false;
  };

  // While one address stays unanswered, the attempt retries the addresses that refused, and repeats
  // the look-up, every `repeat_after`.
  Attempt(const Context& context, AddressBook& book, History history, Orders orders,
          absl::Duration repeat_after, Time wait_deadline, Time now);

  // Does whatever is due. Returns a Failure once the attempt has failed.
  std::optional<Failure> Advance(Time now);
  // Returns the time at which Advance() should next be called.
  Time wake_at() const;
  // Keeps the attempt from timing out for lack of an answer before `time`.
  void AllowSilenceUntil(Time time) { silence_allowed_until_ = time; }
  // From now on, if a connection is made and lost before the channel is seen to be READY, the
  // attempt reconnects at once, up to a few times.
  void AllowRedials() { may_redial_ = true; }
  // Says that gRPC is known to be unable to start a handshake. If gRPC then sends nothing, the
  // attempt fails early instead of waiting for the timeout.
  void ExpectGrpcToFail() { expects_grpc_to_fail_ = true; }
  // Call this when the channel has connected.
  void Succeed();

  Step step() const { return dial_ ? Step::kHandshake : race_ ? Step::kConnect : Step::kLookUp; }
  Time step_began() const { return step_began_; }
  Observation SeenSoFar() const;

 private:
  void ChooseAddresses(Time now);
  void FollowName(Time now);
  // Copies the address book's addresses to `answer_`. Returns true if they have changed, other than
  // in their order.
  bool TakeAnswer();
  void StartRace(std::vector<Address> addresses, Race::Proof proof, Time now);
  void RaceUntried(Time now);
  void FollowRace(Time now);
  void StartDial(std::optional<Address> address, std::unique_ptr<Socket> socket, Time now);
  void FollowDial(Time now);
  void Fail(std::vector<AddressObservation> raced);
  std::vector<Address> OthersUntried() const;

  const Context& context_;
  const Plan& plan_ = context_.plan;
  AddressBook& book_;
  History history_;
  const Orders orders_;
  const absl::Duration repeat_after_;
  const Time began_;
  Time step_began_;
  Time lookup_deadline_;
  Time silence_allowed_until_;
  bool has_dialled_ = false;
  bool may_redial_ = false;
  bool expects_grpc_to_fail_ = false;
  int redials_ = 0;
  // When to repeat the look-up during a slow race or handshake, in case the DNS name now resolves
  // to other addresses.
  Time look_up_again_at_ = kNever;
  // When to start racing the other addresses, if the handshake is still unanswered.
  Time look_elsewhere_at_ = kNever;

  // The target's addresses, normally from the latest DNS answer. TakeAnswer() refreshes this copy.
  std::vector<Address> answer_;
  std::vector<AddressObservation> failed_handshakes_;
  // If both `race_` and `dial_` are set, the dial's handshake is unanswered, and the race is
  // looking for another address that works.
  std::optional<Race> race_;
  std::optional<Dial> dial_;
  std::optional<Address> dialled_;
  std::optional<Failure> failure_;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_ATTEMPT_H_
