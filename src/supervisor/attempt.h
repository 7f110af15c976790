#ifndef REDIAL_SUPERVISOR_ATTEMPT_H_
#define REDIAL_SUPERVISOR_ATTEMPT_H_

#include <optional>
#include <vector>

#include "dial/dial.h"
#include "dial/race.h"
#include "options/plan.h"
#include "supervisor/address_book.h"

namespace redial::internal {

// What the parts of one supervisor work with. All of it outlives them.
struct Context {
  const Plan& plan;
  World& world;
  Driver& driver;
  const Task& on_news;  // asks for the supervisor's Update
};

// One try at getting gRPC connected: a look-up, a race of sockets, and a handshake on the winner's.
// If that handshake fails, the other addresses get their turn. It moves only in Advance, and
// destroying it cancels it. Success is not told here: the channel's state shows it.
class Attempt {
 public:
  enum class Step { kLookUp, kConnect, kHandshake };

  // What has happened to the attempts and the connection before this one.
  struct History {
    // How many handshakes in a row have gone unanswered. Each gets the next one more time.
    int silent_handshakes = 0;
    // Where those were, the latest last. These addresses are tried after all others.
    std::vector<Address> silent_addresses;
    // The server of a connection that has just ended. It is dialled again unless the name's
    // addresses come promptly.
    std::optional<Address> previous_server;
  };

  // What the supervisor wants of this attempt alone.
  struct Orders {
    // An address that is known to connect. If it is set, no other is tried.
    std::optional<Address> only_address;
    // True if a probe is to take this attempt's place, unless the name has new addresses.
    bool yields_to_probe = false;
    // True if the previous attempt found nothing listening.
    bool follows_refusal = false;
  };

  struct Failure {
    Step step;
    // This is enough to give the cause, unless the step is kHandshake. That takes a probe.
    Observation seen;
    // For kHandshake: how it failed and, if it was silent, at which address.
    std::optional<Dial::Failure> how;
    std::optional<Address> address;
    // An address that connects, but whose health check does not pass.
    std::optional<Address> unhealthy;
    // True if the attempt was not made, so that a probe can be. No other field is then set.
    bool yielded = false;
  };

  // An address that refuses is tried again, and the name looked up again, every `repeat_after`
  // while another is silent.
  Attempt(const Context& context, AddressBook& book, History history, Orders orders,
          absl::Duration repeat_after, Time wait_deadline, Time now);

  std::optional<Failure> Advance(Time now);
  // When Advance is next due.
  Time wake_at() const;
  // Silence does not end the attempt before `time`.
  void AllowSilenceUntil(Time time) { silence_allowed_until_ = time; }
  // From now on, a connection that comes and goes unseen is made again at once, a few times.
  void AllowRedials() { may_redial_ = true; }
  // gRPC is known to be unable to start a handshake, so its silence is not waited out.
  void ExpectGrpcToFail() { expects_grpc_to_fail_ = true; }
  // The channel has connected.
  void Succeed();

  Step step() const { return dial_ ? Step::kHandshake : race_ ? Step::kConnect : Step::kLookUp; }
  Time step_began() const { return step_began_; }
  Observation SeenSoFar() const;

 private:
  void ChooseAddresses(Time now);
  void FollowName(Time now);
  // True if the addresses have changed, other than in their order.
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
  bool may_redial_ = false;
  bool expects_grpc_to_fail_ = false;
  int redials_ = 0;
  Time look_up_again_at_ = kNever;   // while something is silent, in case the name moves
  Time look_elsewhere_at_ = kNever;  // while the handshake is silent

  std::vector<Address> answer_;  // the addresses, as this attempt last saw them
  std::vector<AddressObservation> failed_handshakes_;
  // With both, the race is for an address that does better than the silent one being dialled.
  std::optional<Race> race_;
  std::optional<Dial> dial_;
  std::optional<Address> dialled_;
  std::optional<Failure> failure_;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_ATTEMPT_H_
