#ifndef REDIAL_PYTHON_NATIVE_LINK_H_
#define REDIAL_PYTHON_NATIVE_LINK_H_

#include <atomic>
#include <map>
#include <memory>

#include "command/results.h"
#include "request.h"
#include "supervisor/runner.h"

namespace redial::python {

// The core's end of the grpcio driver, for one connection. What the supervisor wants of gRPC goes
// to Python as news, and Python answers. redial/_supervised/connection.py is the other end.
class Link : public internal::Driver,
             public internal::ProbeTools,
             public std::enable_shared_from_this<Link> {
 public:
  Link(int64_t id, Request request) : id_(id), request_(std::move(request)) {}

  // These are for Python, and are thread-safe.

  // Gives the number and the address of a mutator for a new channel. Those made before refuse every
  // dial from now on.
  Json MakeMutator();
  // One of these two is called, once.
  void Start(bool wants_ready);
  void Check();
  void Close();
  // After Close. Its last events are in the news when this returns.
  void Flush() const;
  void SetState(internal::ChannelState state, bool answered);
  // How many calls wait now, and how many more have waited or failed since the last time.
  void NoteCalls(const Json& calls);
  void SetHasWatchers(bool has_watchers);
  void Answer(Json answer);
  // `first_wait` is null, or else when a member's own began and the report's `times_ready` then.
  Json DescribeFailure(const Json& first_wait) const;
  Json DescribeCounters() const;
  // For the command, when its wait is over.
  command::Result ResultOfWait() const;
  Json ExplainCall(const Json& facts) const;
  bool AnySocketIsOpen() const { return sockets().AnyUsedIsOpen(); }
  // Whether the socket has ended, which gRPC may not know yet.
  bool HasEnded() const;
  bool NoteWrite(int64_t& first) const {
    return !plan_.hands_off || !runner() || sockets().NoteWrite(first);
  }
  const Request& request() const { return request_; }
  // Null without TLS.
  std::shared_ptr<const internal::Pems> pems() const;

  internal::ChannelState State() override;
  internal::Job Watch(internal::ChannelState state, internal::Task on_left) override;
  void Wake(bool skip_backoff) override;
  void ReadSockets() override { Say("stirred"); }
  internal::Job CheckHealth(internal::OnHealth on_done) override;
  internal::Job FollowHealth(internal::OnHealth on_change) override;
  internal::Job RunOnConnect(std::function<void(const absl::Status&)> on_done) override;
  internal::Demand ReadDemand() override;
  // A new connection is made in a new channel, which has no calls.
  bool IsClearToConnect() override { return true; }
  std::shared_ptr<const internal::TlsClient> GetTlsClient() const override;
  internal::Job AskGrpc(internal::AddressObservation* seen, internal::Depth depth,
                        std::function<bool(int)> mutate, internal::Task on_done) const override;

 private:
  class HealthOrders;
  using OnAnswer = std::function<void(const Json&)>;

  void Say(const char* what, Json message = Json::object()) const;
  // Until the job is dropped, `on_answer` gets each of Python's answers.
  internal::Job Order(const char* what, Json order, OnAnswer on_answer) const;
  internal::HealthReply ReadHealthAnswer(const Json& answer) const;
  Diagnosis FindFailure(const Json& first_wait) const;
  void OnEvent(const Event& event, bool wants_ready);
  bool Mutate(int64_t mutator, int fd);
  // Loop only.
  void ChangeState(internal::ChannelState state);
  void OnReport(const internal::Report& report);
  internal::CallCounts calls() const;
  // Null before Start.
  std::shared_ptr<internal::SupervisorRunner> runner() const;
  internal::ChannelSockets& sockets() const { return runner()->hand_off()->sockets(); }

  const int64_t id_;
  const Request request_;
  const internal::Plan& plan_ = *request_.plan;
  mutable internal::Mutex mutex_;
  std::shared_ptr<internal::SupervisorRunner> runner_ ABSL_GUARDED_BY(mutex_);
  internal::CallCounts calls_ ABSL_GUARDED_BY(mutex_);
  internal::Demand demand_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<Event> arrival_ ABSL_GUARDED_BY(mutex_);  // the latest, kept only for the command
  std::atomic<internal::ChannelState> state_ = internal::ChannelState::kIdle;
  std::atomic<bool> is_closed_ = false;
  std::atomic<int64_t> latest_mutator_ = 0;
  // The latest mutator whose channel has had its one connection. See ChannelsAreSingleUse.
  std::atomic<int64_t> spent_mutator_ = 0;

  // Loop only.
  std::weak_ptr<internal::Task> watch_;
  int64_t states_ = 0;  // that Python has set
  // What Python was told of the last report, or assumes before the first.
  std::tuple<internal::Admission, internal::Cutoffs, bool, std::optional<StopReason>, bool, int64_t,
             int64_t>
      told_{internal::Admission::kWaiting, {}, false, std::nullopt, false, 0, 0};
  mutable int64_t last_job_ = 0;
  mutable std::map<int64_t, OnAnswer> jobs_;
  std::unique_ptr<internal::Probe> check_;
};

}  // namespace redial::python

#endif  // REDIAL_PYTHON_NATIVE_LINK_H_
