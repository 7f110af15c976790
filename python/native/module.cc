// redial._native: the library, in the plainest Python types. redial/_native.pyi describes it.
#include <pybind11/stl.h>

#include <absl/synchronization/mutex.h>
#include <redial/redial.h>

#include "call.h"
#include "diagnosis/json.h"
#include "grpc/channel_maker.h"
#include "options.h"

namespace redial::python {
namespace {

// Runs `work` without the GIL, and raises if it fails.
template <typename T, typename Work>
T Attempt(Work work) {
  NoteGrpcStarted();
  absl::StatusOr<T> result;
  WithoutGil([&] { result = work(); });
  ReleaseDropped();
  if (result.ok()) return *std::move(result);
  const std::string message(result.status().message());
  if (absl::IsInvalidArgument(result.status())) throw py::value_error(message);
  throw std::runtime_error(message);
}

// Whether a connection that is opened later would be the one that opening now would give. Programs
// set or clear proxy variables just while they make a channel, so this holds only where none
// applies now, and the options are changed to ignore any that come later.
bool PrepareToOpenLater(const std::string& target, Options& options) {
  NoteGrpcStarted();
  const auto plan = internal::MakePlan(target, options, internal::Syntax::kStrict);
  if (!plan.ok()) return false;
  const internal::Route& route = (*plan)->route;
  if (!route.can_connect() || !route.proxy_note.empty()) return false;
  options.use_proxy = false;
  return true;
}

// A target that only gRPC's lax rules allow, as the strict ones would have it. Any other is kept.
std::string SpellOut(const std::string& target) {
  const auto parsed = internal::ParseTarget(target, internal::Syntax::kGrpc);
  if (!parsed.ok() || ValidateTarget(target).ok()) return target;
  if (parsed->kind == internal::Target::Kind::kOther) return target + ":443";
  return (parsed->tls ? "grpcs://" : "") + parsed->text;
}

std::string ToJsonText(const Diagnosis& diagnosis) {
  return internal::Dump(internal::ToJson(diagnosis));
}

// None if it is ready. Otherwise the message and the diagnosis.
py::object Wait(const Connection& connection, double limit) {
  absl::Status status;
  WithoutGil([&] { status = connection.Wait(absl::Seconds(limit)); });
  if (status.ok()) return py::none();
  return py::make_tuple(std::string(status.message()),
                        ToJsonText(GetDiagnosis(status).value_or(Diagnosis{})));
}

// As grpc_connectivity_state. It is redial's view, so READY also means healthy and registered.
int Connectivity(const Connection& connection) {
  const Connection::State state = connection.state();
  if (state == Connection::State::kReady) return GRPC_CHANNEL_READY;
  if (state == Connection::State::kClosed) return GRPC_CHANNEL_SHUTDOWN;
  const std::optional<Diagnosis> failure = GetDiagnosis(connection.Wait(absl::ZeroDuration()));
  if (!failure) return GRPC_CHANNEL_READY;
  return failure->cause ? GRPC_CHANNEL_TRANSIENT_FAILURE : GRPC_CHANNEL_CONNECTING;
}

void BindConnection(py::module_& module) {
  py::class_<Connection, Holder<Connection>>(module, "Connection")
      .def(py::init([](const std::string& target, const Options& options) {
        return new Connection(
            Attempt<Connection>([&] { return Connection::Open(target, options); }));
      }))
      .def("wait", Wait)
      .def("connectivity", Connectivity)
      .def("close",
           [](const Connection& connection) {
             WithoutGil([&] { connection.Close(); });
             ReleaseDropped();
           })
      .def("call", [](const Connection& connection, std::string method,
                      std::optional<double> timeout, const py::object& metadata,
                      const Credentials* credentials, std::optional<bool> wait_for_ready,
                      std::optional<int> compression) {
        return Holder<Call>(new Call(connection.channel(), std::move(method), timeout, metadata,
                                     credentials != nullptr ? credentials->credentials : nullptr,
                                     wait_for_ready, compression));
      });
}

void BindCalls(py::module_& module) {
  py::class_<Queue, Holder<Queue>>(module, "Queue").def(py::init()).def("next", &Queue::Next);
  py::class_<Call, Holder<Call>>(module, "Call")
      .def("run_unary", &Call::RunUnary)
      .def("start", &Call::Start)
      .def("write", &Call::Write)
      .def("read", &Call::Read)
      .def("take_message", &Call::TakeMessage)
      .def("cancel", &Call::Cancel)
      .def("initial_metadata", &Call::InitialMetadata)
      .def("outcome", &Call::Outcome);
}

void Bind(py::module_& module) {
  // Debian leaves this on, and it slows every lock that gRPC takes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  BindOptions(module);
  BindCalls(module);
  BindConnection(module);
  module.attr("version") = REDIAL_VERSION;
  module.def("forked", Forked);
  module.def("stop_calling_python", StopCallingPython);
  module.def("spell_out", SpellOut);
  module.def("prepare_to_open_later", PrepareToOpenLater);
  module.def("check", [](const std::string& target, const Options& options) {
    return ToJsonText(Attempt<Diagnosis>([&] { return Check(target, options); }));
  });
}

}  // namespace
}  // namespace redial::python

PYBIND11_MODULE(_native, module) {
  redial::python::Bind(module);
}  // NOLINT(*-identifier-naming,*-avoid-c-arrays)
