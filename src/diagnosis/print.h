#ifndef REDIAL_DIAGNOSIS_PRINT_H_
#define REDIAL_DIAGNOSIS_PRINT_H_

#include <string>
#include <vector>

#include "diagnosis/json.h"
#include "options/plan.h"
#include "redial/diagnosis.h"

// What the command, in either language, says of a diagnosis.
namespace redial::internal {

// Address by address and step by step, ending with the remedy.
std::string ToReport(const Diagnosis& diagnosis, bool colour);
// "::1" for "[::1]:80". A unix socket has no host, and stays whole.
std::string HostOf(const std::string& address);
// The ways in which a plain gRPC channel to the same target would not take the route that worked.
std::vector<std::string> FindDetours(const Diagnosis& ready);

// A list of names and values.
Json ToPairs(const Arguments& arguments);
Json RecipeToJson(const std::string& target, const Arguments& arguments,
                  const std::optional<Tls>& tls);

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_PRINT_H_
