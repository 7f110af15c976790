// The `redial` command. What it shares with `python -m redial` is in ../command.
#include "cli/subcommands.h"
#include "command/terminal.h"
#include "grpc/channel_maker.h"

namespace redial::command {
namespace {

int Run(const Request& request) {
  internal::NameFlagsInRemedies();
  QuietenGrpc();
  Options options;
  CopySettings(request.settings, options);
  options.log = request.log;
  if (!request.headers.empty()) options.interceptors = AddHeaders(request.headers);
  const auto results = request.check ? CheckAll(request.targets, options) : Wait(request, options);
  return results.ok() ? Finish(request, *results) : Refuse(results.status());
}

}  // namespace
}  // namespace redial::command

int main(int argc, char** argv) try {
  const auto parsed = redial::command::ParseFlags("redial", {argv + 1, argv + argc});
  const auto* request = std::get_if<redial::command::Request>(&parsed);
  return request != nullptr ? redial::command::Run(*request) : std::get<int>(parsed);
} catch (const std::exception& error) {
  redial::command::Complain(error.what());
  return redial::command::kNotReady;
}
