#ifndef REDIAL_DIAGNOSIS_JSON_H_
#define REDIAL_DIAGNOSIS_JSON_H_

#include <optional>

#include <nlohmann/json.hpp>

#include "redial/diagnosis.h"

// A diagnosis as JSON, with the keys of docs/command.md. The command prints it, a status carries
// it, and the Python package reads it.
namespace redial::internal {

using Json = nlohmann::ordered_json;

Json ToJson(const Diagnosis& diagnosis);
// Throws Json::exception for anything that ToJson did not make.
Diagnosis FromJson(const Json& json);

// Serializes `json` as one line of ASCII.
inline std::string Dump(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

inline Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <typename Enum>
Json OrNull(const std::optional<Enum>& value) {
  return value ? Json(Name(*value)) : Json();
}

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_JSON_H_
