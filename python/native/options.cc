#include "options.h"

#include <pybind11/stl.h>

#include "call.h"
#include "options/environment.h"

namespace redial::python {
namespace {

template <typename Enum>
py::object NameOrNone(const std::optional<Enum>& value) {
  return value ? py::object(py::str(std::string(Name(*value)))) : py::none();
}

py::dict ToDict(const Event& event) {
  using py::arg;
  const auto delay =
      event.delay ? std::optional(absl::ToDoubleSeconds(*event.delay)) : std::nullopt;
  return py::dict(arg("time") = absl::ToDoubleSeconds(event.time - absl::UnixEpoch()),
                  arg("level") = Name(event.level), arg("type") = Name(event.type),
                  arg("target") = event.target, arg("address") = event.address,
                  arg("cause") = NameOrNone(event.cause), arg("hint") = event.hint,
                  arg("warning") = event.warning, arg("attempt") = event.attempt,
                  arg("repeats") = event.repeats, arg("connections") = event.connections,
                  arg("delay") = delay, arg("elapsed") = absl::ToDoubleSeconds(event.elapsed));
}

// Asks a Python function, which gives a status code, its details and the metadata.
class Plugin : public grpc::MetadataCredentialsPlugin {
 public:
  explicit Plugin(Reference function) : function_(std::move(function)) {}

  grpc::Status GetMetadata(grpc::string_ref url, grpc::string_ref method,
                           const grpc::AuthContext& /*context*/,
                           std::multimap<std::string, std::string>* metadata) override {
    grpc::Status status(grpc::StatusCode::INTERNAL, "the call credentials gave no valid metadata");
    CallPython(
        function_,
        [&] {
          return py::make_tuple(py::bytes(url.data(), url.size()),
                                py::bytes(method.data(), method.size()));
        },
        [&](const py::handle& result) {
          const auto [code, details, pairs] =
              result.cast<std::tuple<int, std::string, py::object>>();
          *metadata = ToMetadata(pairs);
          status = {static_cast<grpc::StatusCode>(code), details};
        });
    return status;
  }

 private:
  const Reference function_;
};

void SetOnEvent(Options& options, const py::function& function) {
  options.on_event = [kept = Keep(function)](const Event& event) {
    CallPython(
        kept, [&] { return py::make_tuple(ToDict(event)); }, [](const py::handle& /*none*/) {});
  };
}

// The function gives None, or why it failed.
void SetOnConnect(Options& options, const py::function& function) {
  options.on_connect = [kept = Keep(function)](const std::shared_ptr<grpc::Channel>& /*channel*/) {
    absl::Status status = absl::CancelledError("the interpreter is shutting down");
    CallPython(
        kept, [] { return py::tuple(); },
        [&](const py::handle& error) {
          status =
              error.is_none() ? absl::OkStatus() : absl::UnknownError(error.cast<std::string>());
        });
    return status;
  };
}

void AddArgument(Options& options, const std::string& key,
                 const std::variant<int, std::string>& value) {
  grpc::ChannelArguments& arguments = options.channel_arguments;
  if (const int* number = std::get_if<int>(&value)) return arguments.SetInt(key, *number);
  const auto& text = std::get<std::string>(value);
  key == GRPC_ARG_PRIMARY_USER_AGENT_STRING ? arguments.SetUserAgentPrefix(text)
                                            : arguments.SetString(key, text);
}

// Gives the errors, and the format and the level of the log, which Python writes for itself.
py::tuple ApplyEnvironment(Options& options) {
  const std::vector<std::string> errors = internal::ApplyEnvironment(options);
  const Log log = std::exchange(options.log, {Log::Format::kOff, nullptr, {}});
  const char* format = log.format == Log::Format::kOff    ? "off"
                       : log.format == Log::Format::kJson ? "json"
                                                          : "text";
  return py::make_tuple(errors, format, NameOrNone(log.level));
}

template <typename Field>
auto Setter(Field Options::*field) {
  return [field](Options& options, const Field& value) { options.*field = value; };
}

auto Setter(absl::Duration Options::*field) {
  return [field](Options& options, double seconds) { options.*field = absl::Seconds(seconds); };
}

}  // namespace

py::dict ToDict(const Diagnosis& diagnosis) {
  using py::arg;
  py::list addresses;
  for (const AddressReport& report : diagnosis.addresses) {
    py::list steps;
    for (const Step& step : report.steps)
      steps.append(py::make_tuple(step.name, step.ok, step.detail));
    addresses.append(
        py::make_tuple(report.address, NameOrNone(report.cause), report.detail, steps));
  }
  return py::dict(arg("target") = diagnosis.target, arg("address") = diagnosis.address,
                  arg("cause") = NameOrNone(diagnosis.cause), arg("hint") = diagnosis.hint,
                  arg("warning") = diagnosis.warning, arg("addresses") = addresses,
                  arg("attempts") = diagnosis.attempts,
                  arg("elapsed") = absl::ToDoubleSeconds(diagnosis.elapsed),
                  arg("stopped") = NameOrNone(diagnosis.stopped));
}

void BindOptions(py::module_& module) {
  py::class_<Credentials, Holder<Credentials>>(module, "CallCredentials")
      .def(py::init([](const py::function& function) {
        NoteGrpcStarted();
        return new Credentials{
            grpc::MetadataCredentialsFromPlugin(std::make_unique<Plugin>(Keep(function)))};
      }));

  py::class_<Options, Holder<Options>>(module, "Options")
      .def(py::init())
      .def("apply_environment", ApplyEnvironment)
      .def("add_argument", AddArgument)
      .def("set_timeout", Setter(&Options::timeout))
      .def("set_outage_timeout", Setter(&Options::outage_timeout))
      .def("set_attempt_timeout", Setter(&Options::attempt_timeout))
      .def("set_max_attempts", Setter(&Options::max_attempts))
      .def("set_stop_on_tls_error", Setter(&Options::stop_on_tls_error))
      .def("set_calls_wait", Setter(&Options::calls_wait))
      .def("set_health_service", Setter(&Options::health_service))
      .def("set_fallback", Setter(&Options::fallback))
      .def("set_use_proxy", Setter(&Options::use_proxy))
      .def("set_max_send_message_bytes", Setter(&Options::max_send_message_bytes))
      .def("set_max_receive_message_bytes", Setter(&Options::max_receive_message_bytes))
      .def("set_service_config", Setter(&Options::service_config))
      .def("set_follow_health", Setter(&Options::follow_health))
      .def("set_reconnect", Setter(&Options::reconnect))
      .def("set_on_event", SetOnEvent)
      .def("set_on_connect", SetOnConnect)
      .def("set_backoff",
           [](Options& options, const std::optional<std::array<double, 4>>& fields) {
             options.backoff.reset();
             if (fields)
               options.backoff = {absl::Seconds((*fields)[0]), (*fields)[1],
                                  absl::Seconds((*fields)[2]), (*fields)[3]};
           })
      .def("set_keepalive",
           [](Options& options, const std::optional<std::tuple<double, double, bool>>& fields) {
             options.keepalive.reset();
             if (!fields) return;
             const auto [interval, timeout, while_idle] = *fields;
             options.keepalive = {absl::Seconds(interval), absl::Seconds(timeout), while_idle};
           })
      .def("set_tls",
           [](Options& options, const std::array<std::string, 7>& fields) {
             options.tls = {fields[0], fields[1], fields[2], fields[3],
                            fields[4], fields[5], fields[6]};
           })
      .def("set_plaintext",
           [](Options& options) {
             NoteGrpcStarted();
             // Kept for good: gRPC starts with the first such object, and stops with the last.
             static const auto* const kPlaintext = new auto(grpc::InsecureChannelCredentials());
             options.credentials = *kPlaintext;
           })
      .def("set_call_credentials", [](Options& options, const Credentials& given) {
        options.call_credentials = given.credentials;
      });
}

}  // namespace redial::python
