#ifndef REDIAL_PYTHON_NATIVE_DRIVER_H_
#define REDIAL_PYTHON_NATIVE_DRIVER_H_

#include <atomic>
#include <map>
#include <memory>

#include "command/results.h"
#include "mutators.h"
#include "request.h"
#include "supervisor/runner.h"

namespace redial::python {

// The C++ side of one connection made from Python. redial's state machine, the Supervisor, decides
// when to dial or to check health, but it cannot call grpcio. So this class queues each of the
// Supervisor's requests as a message for Python (news.h), and Python calls back with the answer.
// The Python side is redial/_supervised/connection.py.
class PythonDriver : public internal::Driver,
                     public internal::ProbeTools,
                     public std::enable_shared_from_this<PythonDriver> {
 public:
  // What Python reports of the calls that are waiting for a connection.
  struct WaitingCalls {
    int64_t count;
    // True if one of them is to fail after one failed connection attempt.
    bool any_is_impatient;
    // The sequence number of the latest call that has had to wait.
    int64_t latest_number;
    // How many calls have begun to wait, and have failed while waiting, since the last report.
    int64_t newly_waited;
    int64_t newly_failed;
  };

  // `id` labels the messages that this object queues for Python.
  PythonDriver(int64_t id, std::shared_ptr<const Request> request)
      : id_(id), shared_request_(std::move(request)) {}

  // The following methods, up to the first `override`, are called by Python. They are thread-safe.

  // Returns a socket mutator for a new channel. Messages to Python refer to it by `number`, which
  // must be positive. From now on, this driver's earlier mutators refuse every dial.
  grpc_socket_mutator* MakeMutator(int64_t number);
  // Python calls either Start() or Check(), once.
  //
  // Start() begins to connect and to reconnect. If `wants_ready` is false, Python is not sent the
  // "ready" event of a first connection that had no failure logged before it.
  void Start(bool wants_ready);
  // Examines each of the target's addresses once.
  void Check();
  // Stops the supervisor. Returns true if the connection has ever had a log event, such as "ready".
  // The latest events may then still be on their way to Python.
  bool Close();
  // Call this after Close(). When it returns, the connection's last events are queued for Python.
  void Flush() const;
  // Records the state of grpcio's channel. When the channel leaves kReady, `answered` says whether
  // the server answered any call on the lost connection. At other times `answered` is false.
  void SetState(internal::ChannelState state, bool answered);
  void NoteCalls(const WaitingCalls& calls);
  void SetHasWatchers(bool has_watchers);
  // Delivers Python's answer to a job that Order() began.
  void Answer(Json answer);
  // Returns a message and a diagnosis that say why there is no connection.
  //
  // `first_wait` is usually null. A channel that joined a shared connection in the middle of a wait
  // passes [began, times_ready], and the wait is then measured from `began`. `times_ready` is how
  // often the connection had been ready by then. If it has been ready since, `began` is ignored.
  Json DescribeFailure(const Json& first_wait) const;
  Json DescribeCounters() const;
  // Returns this target's result for `python -m redial wait`, once the wait is over.
  command::Result ResultOfWait() const;
  Json ExplainCall(const Json& facts) const;
  bool AnySocketIsOpen() const { return sockets().AnyUsedIsOpen(); }
  // Whether the channel's latest socket has ended, as when the server hangs up. gRPC may not know
  // of that yet.
  bool HasEnded() const;
  bool NoteWrite(int64_t& first) const {
    return !plan_.supplies_sockets || !runner() || sockets().NoteWrite(first);
  }
  bool has_started() const { return runner() != nullptr; }
  const Request& request() const { return request_; }
  // Returns the current certificates and key, or null without TLS.
  std::shared_ptr<const internal::Pems> pems() const;

  internal::ChannelState State() override;
  internal::Job Watch(internal::ChannelState state, internal::Task on_left) override;
  void Wake(bool skip_backoff) override;
  void ReadSockets() override { Say("poll_soon"); }
  internal::Job CheckHealth(internal::OnHealth on_done) override;
  internal::Job FollowHealth(internal::OnHealth on_change) override;
  internal::Job RunOnConnect(std::function<void(const absl::Status&)> on_done) override;
  internal::Demand ReadDemand() override;
  // A driver returns false to delay connecting, so that gRPC cannot send a queued call before the
  // user's on_connect callback has run. This driver never delays. Python deals with queued calls
  // itself, by connecting on a new grpcio channel or by cancelling them.
  bool IsClearToConnect() override { return true; }
  std::shared_ptr<const internal::TlsClient> GetTlsClient() const override;
  internal::Job AskGrpc(internal::AddressObservation* seen, internal::Depth depth,
                        std::function<bool(int)> mutate, internal::Task on_done) const override;

 private:
  class HealthOrders;
  using OnAnswer = std::function<void(const Json&)>;

  // Queues a message of the kind `what` for Python, with the content `json`.
  void Say(const char* what, absl::string_view json = "null") const;
  // Asks Python to do the job `what`. `on_answer` gets each of Python's answers until the returned
  // Job is destroyed, which cancels the work.
  internal::Job Order(const char* what, Json order, OnAnswer on_answer) const;
  internal::HealthReply ReadHealthAnswer(const Json& answer) const;
  Diagnosis FindFailure(const Json& first_wait) const;
  void OnEvent(const Event& event);
  bool Mutate(int64_t mutator, int fd);
  // Loop only.
  void ChangeState(internal::ChannelState state);
  void OnReport(const internal::Report& report);
  internal::CallCounts calls() const;
  // Null before Start.
  std::shared_ptr<internal::SupervisorRunner> runner() const;
  internal::ChannelSockets& sockets() const { return runner()->hand_off()->sockets(); }

  const int64_t id_;
  const std::shared_ptr<const Request> shared_request_;
  const Request& request_ = *shared_request_;
  const internal::Plan& plan_ = *request_.plan;
  mutable internal::Mutex mutex_;
  std::shared_ptr<internal::SupervisorRunner> runner_ ABSL_GUARDED_BY(mutex_);
  internal::CallCounts calls_ ABSL_GUARDED_BY(mutex_);
  internal::Demand demand_ ABSL_GUARDED_BY(mutex_);
  // The latest "ready" or "recovered" event. It is kept only for `python -m redial`.
  std::unique_ptr<Event> arrival_ ABSL_GUARDED_BY(mutex_);
  std::atomic<internal::ChannelState> state_ = internal::ChannelState::kIdle;
  std::atomic<bool> is_closed_ = false;
  std::atomic<int64_t> latest_mutator_ = 0;
  // Each grpcio channel has its own socket mutator, whose serial number serves as the channel's ID.
  // redial allows most channels only one connection each (ChannelsAreSingleUse). This is the ID of
  // the last such channel to have connected, or 0. Its mutator fails any further dial.
  std::atomic<int64_t> spent_mutator_ = 0;

  // Loop only.
  std::weak_ptr<internal::Task> watch_;
  int64_t states_ = 0;  // how many times Python has called SetState()
  // The fields of the last report that was sent to Python. The initial value is what Python assumes
  // before the first report.
  std::tuple<internal::Admission, internal::Cutoffs, bool, std::optional<StopReason>, bool, int64_t,
             int64_t>
      told_{internal::Admission::kWaiting, {}, false, std::nullopt, false, 0, 0};
  mutable int64_t last_job_ = 0;
  mutable std::map<int64_t, OnAnswer> jobs_;
  std::unique_ptr<internal::Probe> check_;
};

// Python refers to a PythonDriver, or to a Request, by the address of one of these on the heap.
using DriverHandle = std::shared_ptr<PythonDriver>;
using PlanHandle = std::shared_ptr<const Request>;

}  // namespace redial::python

#endif  // REDIAL_PYTHON_NATIVE_DRIVER_H_
