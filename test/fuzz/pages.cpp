// Damages a small index as the input says, and runs every page and record reader over it.
#include <fuzzer/FuzzedDataProvider.h>

#include "core/damage.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace pgdisk::test;
  static const MemoryHost kInPlace = index_to_damage(false);
  static const MemoryHost kCombining = index_to_damage(true);

  FuzzedDataProvider input(data, size);
  MemoryHost host = (input.ConsumeBool() ? kCombining : kInPlace).after_crash();
  host.is_cold = input.ConsumeBool();
  while (input.remaining_bytes() > 0) {
    Page& page = host.pages[input.ConsumeIntegralInRange<size_t>(0, host.pages.size() - 1)];
    const auto length = input.ConsumeIntegralInRange<size_t>(1, 4);
    input.ConsumeData(&page[input.ConsumeIntegralInRange<size_t>(0, page.size() - length)], length);
  }
  exercise(host);
  return 0;
}
