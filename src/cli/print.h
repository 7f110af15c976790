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

}  // namespace redial::cli

#endif  // REDIAL_CLI_PRINT_H_
