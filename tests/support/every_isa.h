#pragma once

#include <gtest/gtest.h>

#include "backend/cpu/isa.h"
#include "support/platform.h"

namespace assay::testing {

/// Runs `test` once with each ISA that this machine has, or just once if it tests a GPU.
template <class Test>
void on_every_isa(const Test& test) {
  if (on_gpu()) return test();
  for (const std::string_view isa : cpu::available_isas()) {
    SCOPED_TRACE(isa);
    cpu::select_isa(isa);
    test();
    ASSERT_EQ(cpu::selected_isa(), isa);
  }
  cpu::select_isa(cpu::available_isas().front());
}

}  // namespace assay::testing
