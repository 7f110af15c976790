#include <iostream>

#include <redial/redial.h>

extern "C" int Dial(const char* target) {
  const auto channel = redial::Connect(target);
  std::cout << "redial " REDIAL_VERSION ": " << channel.status() << "\n";
  return channel.ok() ? 0 : 1;
}
