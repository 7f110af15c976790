#ifndef REDIAL_DIAGNOSIS_PRINT_H_
#define REDIAL_DIAGNOSIS_PRINT_H_

#include <string>
#include <vector>

#include "diagnosis/json.h"
#include "options/plan.h"
#include "redial/diagnosis.h"

// Formats a diagnosis for the command line. Both the C++ `redial` command and `python -m redial`
// use these functions.
namespace redial::internal {

// Returns a report that goes address by address and step by step, and ends with the remedy.
std::string ToReport(const Diagnosis& diagnosis, bool colour);
// Returns the host part of `address`, such as "::1" for "[::1]:80". The address of a unix socket
// has no host part, so it is returned unchanged.
std::string HostOf(const std::string& address);
// `ready` describes a successful connection. Returns the ways in which a plain gRPC channel to the
// same target would connect differently.
std::vector<std::string> FindDetours(const Diagnosis& ready);

// Returns `arguments` as a JSON list of names and values.
Json ToPairs(const Arguments& arguments);
Json RecipeToJson(const std::string& target, const Arguments& arguments,
                  const std::optional<Tls>& tls);

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_PRINT_H_
