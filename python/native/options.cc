#include "options.h"

#include <pybind11/stl.h>

#include "call.h"
#include "grpc/environment.h"
#include "options/settings.h"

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
  const std::vector<std::string> errors = internal::ApplyEnvironmentTo(options);
  const Log log = std::exchange(options.log, {Log::Format::kOff, nullptr, {}});
  const char* format = log.format == Log::Format::kOff    ? "off"
                       : log.format == Log::Format::kJson ? "json"
                                                          : "text";
  return py::make_tuple(errors, format, NameOrNone(log.level));
}

// From the plain Python value of each type of setting. Durations are seconds.
template <typename Field>
void Assign(Field& field, const py::handle& value) {
  field = value.cast<Field>();
}

void Assign(absl::Duration& field, const py::handle& value) {
  field = absl::Seconds(value.cast<double>());
}

void Assign(std::optional<Backoff>& field, const py::handle& value) {
  field.reset();
  if (value.is_none()) return;
  const auto [initial, multiplier, max, jitter] = value.cast<std::array<double, 4>>();
  field = {absl::Seconds(initial), multiplier, absl::Seconds(max), jitter};
}

void Assign(std::optional<Keepalive>& field, const py::handle& value) {
  field.reset();
  if (value.is_none()) return;
  const auto [interval, timeout, while_idle] = value.cast<std::tuple<double, double, bool>>();
  field = {absl::Seconds(interval), absl::Seconds(timeout), while_idle};
}

void Assign(std::optional<Tls>& field, const py::handle& value) {
  const auto texts = value.cast<std::array<std::string, 7>>();
  field = {texts[0], texts[1], texts[2], texts[3], texts[4], texts[5], texts[6]};
}

void Set(Options& options, const std::string& name, const py::handle& value) {
  internal::ForEachSetting(
      [&](const char* setting, auto& field) {
        if (name == setting) Assign(field, value);
      },
      options);
}

}  // namespace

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
      .def("set", Set)
      .def("set_on_event", SetOnEvent)
      .def("set_on_connect", SetOnConnect)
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
