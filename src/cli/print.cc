#include "cli/print.h"

#include "diagnosis/print.h"

namespace redial::cli {

std::string ToJson(const Result& result) {
  internal::Json json = internal::ToJson(result.diagnosis);
  json["grpc"] = nullptr;
  if (const std::optional<Recipe>& recipe = result.recipe)
    json["grpc"] = internal::RecipeToJson(
        recipe->target, {recipe->arguments.begin(), recipe->arguments.end()}, recipe->tls);
  return internal::Dump(json);
}

}  // namespace redial::cli
