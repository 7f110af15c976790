// tuned_backoff TARGET: a schedule of one's own, with JSON logs.
#include <iostream>

#include <redial/redial.h>

int main(int argc, char** argv) {
  redial::Backoff backoff;
  backoff.initial = absl::Milliseconds(200);
  backoff.multiplier = 3;
  backoff.max = absl::Seconds(10);
  backoff.jitter = 0.5;

  redial::Options options;
  options.backoff = backoff;
  options.timeout = absl::Seconds(30);
  options.log.format = redial::Log::Format::kJson;
  options.log.labels = {{"job", "demo"}, {"rank", "0"}};

  const auto channel = redial::Connect(argc > 1 ? argv[1] : "127.0.0.1:50051", options);
  std::cout << (channel.ok() ? "connected" : channel.status().message()) << "\n";
  return channel.ok() ? 0 : 1;
}
