#include "backend/cpu/attention_plan.h"

#include <gmock/gmock.h>

#include <array>

namespace assay::cpu {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::SizeIs;

TEST(AttentionPlan, SequencesReadTheirCommonSpansTogether) {
  const AttentionShape shape{1, 2, 1, 2};
  std::array<float, 8> row{};
  const auto decoding = [&](std::span<const PageId> pages, std::size_t position) {
    return AttentionPlan::Run{{pages, position, {row.data(), 1, 8}}, {row.data(), 1, 4}};
  };
  const std::array one{0, 1, 2, 3, 4};
  const std::array stranger{9, 8};
  const std::array other{0, 1, 2, 3, 5};
  std::array runs{decoding(one, 300), decoding(stranger, 64), decoding(other, 256)};

  AttentionPlan plan(shape, HeadLayout(shape.head_width, {}));
  const std::span<const QueryBlock> blocks = plan.divide(runs);
  ASSERT_THAT(blocks, SizeIs(2));
  EXPECT_THAT(blocks[0].stretches,
              ElementsAre(FieldsAre(0, 4, 0, ElementsAre(0, 1, 2, 3)),
                          FieldsAre(0, 2, 1, SizeIs(1)), FieldsAre(2, 4, 1, SizeIs(1))));
  EXPECT_THAT(blocks[1].stretches, ElementsAre(FieldsAre(0, 2, 0, ElementsAre(9, 8))));
}

}  // namespace
}  // namespace assay::cpu
