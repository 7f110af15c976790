#include "command.h"

#include <iostream>

#include <absl/strings/escaping.h>

#include "command/status_line.h"
#include "command/terminal.h"

namespace redial::python {
namespace {

command::Request* parsed_command = nullptr;

// The words are in base64, since they need not be UTF-8.
Json ParseCommand(const Json& encoded_words) {
  std::vector<std::string> words;
  for (const Json& encoded : encoded_words)
    absl::Base64Unescape(encoded.get<std::string>(), &words.emplace_back());
  auto parsed = command::ParseFlags("python -m redial", std::move(words));
  std::cout.flush();
  if (const int* const exit_code = std::get_if<int>(&parsed)) return {{"exit_code", *exit_code}};
  command::Request& request =
      *(parsed_command = new command::Request(std::get<command::Request>(std::move(parsed))));
  command::QuietenGrpc();
  if (!request.check) {
    request.log = LogBesideStatusLine(request);
    command::CatchInterruptions();
  }
  return {{"check", request.check}, {"any", request.any}, {"targets", request.targets}};
}

int FinishCommand(const Json& all) {
  std::vector<command::Result> results;
  for (const Json& one : all)
    results.push_back({one.at("ready"), internal::FromJson(one.at("diagnosis")), one.at("recipe")});
  return Finish(*parsed_command, results);
}

}  // namespace

Json AnswerForCommand(const std::string& what, const Json& question) {
  if (what == "command_parse") return ParseCommand(question.at("words"));
  if (what == "command_finish") return FinishCommand(question.at("results"));
  if (what == "command_refuse") {
    const bool is_bad_input = question.at("is_bad_input");
    return command::Refuse(
        {is_bad_input ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kUnavailable,
         question.at("message").get<std::string>()});
  }
  if (what == "command_is_interrupted") return command::Interruption() != 0;
  if (what == "command_draw_status")
    DrawStatusLine(*parsed_command, internal::FromJson(question.at("first")),
                   question.at("others"));
  if (what == "command_erase_status") command::EraseStatusLine();
  return nullptr;
}

const command::Request& ParsedCommand() { return *parsed_command; }

Json ToJson(const command::Result& result) {
  return {{"ready", result.ready},
          {"diagnosis", internal::ToJson(result.diagnosis)},
          {"recipe", result.recipe}};
}

}  // namespace redial::python
