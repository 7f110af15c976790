// shards TARGET...: connects to several parameter servers at once, under one deadline.
#include <redial/redial.h>

#include "greet.h"

int main(int argc, char** argv) {
  redial::Options options;
  options.timeout = absl::Seconds(30);
  const auto channels = redial::ConnectAll({argv + 1, argv + argc}, options);
  if (!channels.ok()) {
    std::cerr << channels.status().message() << "\n";  // only the missing shards, with their causes
    return 1;
  }
  for (size_t shard = 0; shard < channels->size(); ++shard) {
    if (!Greet((*channels)[shard], "shard " + std::to_string(shard))) return 1;
  }
}
