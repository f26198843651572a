// The core's exceptions, and the one way to call the host.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "types/core_host.h"

namespace pgdisk {

// A callback raised an error, which the host still holds.
struct HostFailure {};

class Damage : public std::runtime_error {
 public:
  Damage(uint32_t block, const std::string& what)
      : std::runtime_error(what + " in block " + std::to_string(block)) {}
};

class LimitExceeded : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A server error jumps out of `call`, so it must hold nothing that has a destructor.
template <class Call>
void call_host(CoreGuard guard, Call call) {
  if (!guard([](void* argument) { (*static_cast<Call*>(argument))(); }, &call)) {
    throw HostFailure{};
  }
}

}  // namespace pgdisk
