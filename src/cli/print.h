#ifndef REDIAL_CLI_PRINT_H_
#define REDIAL_CLI_PRINT_H_

#include <optional>
#include <string>

#include <redial/redial.h>

namespace redial::cli {

// What became of one target.
struct Result {
  bool ready = false;
  Diagnosis diagnosis;
  std::optional<Recipe> recipe;
};

std::string ToJson(const Result& result);
// Address by address and step by step, ending with the remedy.
std::string ToReport(const Diagnosis& diagnosis, bool colour);
// "::1" for "[::1]:80". A unix socket has no host, and stays whole.
std::string HostOf(const std::string& address);

}  // namespace redial::cli

#endif  // REDIAL_CLI_PRINT_H_
