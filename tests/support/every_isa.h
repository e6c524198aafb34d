#pragma once

#include <gtest/gtest.h>

#include "backend/cpu/isa.h"

namespace assay::testing {

/// Runs `test` once with each ISA that this machine has.
template <class Test>
void on_every_isa(const Test& test) {
  for (const std::string_view isa : cpu::available_isas()) {
    SCOPED_TRACE(isa);
    cpu::select_isa(isa);
    test();
    ASSERT_EQ(cpu::selected_isa(), isa);
  }
  cpu::select_isa(cpu::available_isas().front());
}

}  // namespace assay::testing
