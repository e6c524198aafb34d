#include "checkpoint/layouts/packing.h"

#include <gmock/gmock.h>

namespace assay::testing {
namespace {

using ::testing::ElementsAre;
using Axis = Packing::Axis;

std::vector<int> unpacked(const Packing& packing, const std::vector<std::uint32_t>& words,
                          RowRange rows, std::size_t columns) {
  std::vector<std::int8_t> codes(rows.count * columns);
  WorkerPool pool(1);
  unpack({.bytes = std::as_bytes(std::span(words))}, packing, rows, columns,
         std::as_writable_bytes(std::span(codes)), pool);
  return {codes.begin(), codes.end()};
}

TEST(Packing, FieldsRunFromTheLowestBits) {
  EXPECT_THAT(unpacked({"I32", 4, 8}, {0x76543210}, {0, 1, 1}, 7),
              ElementsAre(-8, -7, -6, -5, -4, -3, -2));
  EXPECT_THAT(unpacked({"I32", 8, 128}, {0xFF807F00}, {0, 1, 1}, 4), ElementsAre(-128, -1, 0, 127));
  EXPECT_THAT(unpacked({"U8", 4}, {0x0000F1A3}, {0, 2, 4}, 2), ElementsAre(3, 10, 1, 15));
}

TEST(Packing, AwqInterleavesRows) {
  const Packing awq{"I32", 4, 0, Axis::kRows, /*transposed=*/true, /*interleaved=*/true};
  EXPECT_THAT(unpacked(awq, {0x75316420}, {0, 8, 8}, 1), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT(unpacked(awq, {0x75316420, 0xFDB9ECA8}, {6, 4, 16}, 1), ElementsAre(6, 7, 8, 9));
  EXPECT_THAT(awq.shape(20, 3), ElementsAre(3, 3));
}

TEST(Packing, AZeroPointOfZeroBorrowsFromItsNeighbourInGptqV1) {
  const Packing v1{.dtype = "I32", .bits = 4, .along = Axis::kRows, .lowered_by = 0x11111111};
  EXPECT_THAT(unpacked(v1, {0x88888508 - 0x11111111}, {0, 4, 8}, 1), ElementsAre(8, 0, 5, 8));
}

}  // namespace
}  // namespace assay::testing
