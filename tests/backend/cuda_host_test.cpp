// All of the CUDA backend that needs no GPU.

#include <gmock/gmock.h>

#include <cstring>
#include <set>

#include "backend/cpu/cpu_backend.h"
#include "backend/cross_check.h"
#include "backend/cuda/arguments.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/formats.h"
#include "backend/cuda/packing.h"
#include "backend/cuda/queue.h"
#include "backend/cuda/tiling.h"
#include "backend/formats.h"

namespace assay::cuda {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const DeviceInfo kHopper = typical_hopper();
const DeviceInfo kAmpere{"A10", 86, 24UZ << 30, 72, 98 << 10, false};

template <class T>
T read(const std::byte* address) {
  T value{};
  std::memcpy(&value, address, sizeof value);
  return value;
}

float number(Element element, std::uint32_t bits) {
  float value = 0;
  widen(element, reinterpret_cast<const std::byte*>(&bits), {&value, 1});
  return value;
}

/// The plain reading of layout.h: one operand of one register, before its row's scale.
float weight_at(const BlockLayout& layout, const std::byte* block, int thread, int index,
                int lane) {
  const int bits = bits_of(layout.codes);
  const auto word =
      read<std::uint32_t>(block + BlockLayout::word_offset(thread, index / layout.expansion()));
  const std::uint32_t code =
      word >> (lane * bits_of(layout.operand) + index % layout.expansion() * bits) &
      ((1U << bits) - 1);
  const float value = layout.codes == Element::kInt4 ? code - 8.0F : number(layout.codes, code);
  if (layout.scale_lines == 0) return value;

  const int half = index % 2;
  if (layout.operand == Element::kFloat8) {
    return value * read<float>(block + layout.line_offset(thread, half));
  }
  const int line = index / 4 * layout.scale_lines / kBlockSteps;
  const auto place = [&](int it) { return block + layout.line_offset(thread, it) + 2 * half; };
  if (layout.operand == Element::kInt8) {
    const auto grid = read<Grid>(place(line));
    return grid.base + grid.step * (value + 8) - 128;
  }
  const auto at = [&](int it) { return number(layout.operand, read<std::uint16_t>(place(it))); };
  return (value - (layout.zero_lines > 0 ? at(layout.scale_lines + line) : 0)) * at(line);
}

/// Row by row of all panels.
std::vector<std::vector<float>> unpack(const Packer& packer, const BlockLayout& layout) {
  std::vector rows(packer.panels() * kPanelRows,
                   std::vector<float>(packer.blocks() * layout.columns(), NAN));
  std::vector<std::byte> data(packer.panel_bytes(), std::byte{0xFF});
  std::array<float, kPanelRows> scales{};
  std::array<float, kPanelRows> bias{};
  const int lanes = 32 / bits_of(layout.operand);
  for (std::size_t panel = 0; panel < packer.panels(); ++panel) {
    packer.pack(panel, data, scales.data(), bias.data());
    for (std::size_t block = 0; block < packer.blocks(); ++block) {
      for (int i = 0; i < kPanelThreads * kThreadRegisters * lanes; ++i) {
        const int thread = i % kPanelThreads;
        const int index = i / kPanelThreads % kThreadRegisters;
        const int lane = i / kPanelThreads / kThreadRegisters;
        const int row = panel_row(thread, index % 2);
        rows[panel * kPanelRows + row]
            [block * layout.columns() + register_byte(thread, index) * lanes / 4 + lane] =
                weight_at(layout, &data[block * layout.bytes()], thread, index, lane) * scales[row];
      }
    }
  }
  return rows;
}

TEST(CudaPacking, HoldsEveryWeightWhereItsThreadLooks) {
  constexpr std::size_t kRows = 37;
  constexpr std::size_t kColumns = 150;
  const auto rotation = std::make_shared<Rotation>(std::vector<float>(kColumns, 1));
  for (const Format& format : testing::every_format(Platform::kCuda)) {
    std::vector<LinearSpec::Part> parts;
    for (const unsigned seed : {1, 2}) {
      parts.push_back({testing::random_matrix(format, kRows, kColumns, seed, rotation)});
      parts.back().matrix.column_order.clear();
    }
    for (const bool paired : {false, true}) {
      SCOPED_TRACE(describe(format) + (paired ? ", paired" : ""));
      const BlockLayout layout = block_layout(format, paired ? kAmpere : kHopper);
      const auto rows = unpack(Packer(parts, paired, layout), layout);
      for (std::size_t i = 0; i < 2 * kRows; ++i) {
        const std::size_t row = i % kRows;
        const std::vector<float> expected = dequantize_row(parts[i / kRows].matrix, row);
        const auto& packed = rows[paired ? 2 * row + i / kRows : i];
        const bool rounds_scales = layout.scale_lines > 0 && bits_of(layout.operand) == 16;
        for (std::size_t column = 0; column < expected.size(); ++column) {
          ASSERT_NEAR(packed[column], expected[column],
                      std::abs(expected[column]) * (rounds_scales ? 0x1p-8 : 0x1p-22))
              << i << ", " << column;
        }
      }
    }
  }
}

TEST(CudaLayout, GivesEveryOctetAPlaceAndAWarpAdjacentOnes) {
  for (const int width : {64, 128}) {
    std::set<int> places;
    for (int i = 0; i < kSlots * width / kOctet; ++i) {
      places.insert(
          {key_octet(width, i % kSlots, i / kSlots), value_octet(width, i % kSlots, i / kSlots)});
    }
    const int octets = HeadLayout{Element::kBFloat16, width}.octets();
    EXPECT_EQ(places.size(), octets);
    EXPECT_EQ(*places.rbegin(), octets - 1);
    for (int lane = 0; lane < kWarpThreads; ++lane) {
      EXPECT_EQ(key_octet(width, 8 + lane / 4, 4 + lane % 4), key_octet(width, 8, 4) + lane);
      EXPECT_EQ(value_octet(width, 9 + lane % 4 * 2, lane / 4), value_octet(width, 9, 0) + lane);
    }
  }
}

TEST(CudaTiling, CutsAFloatSumAlikeForAnyBatchAndFitsTheDevice) {
  for (const DeviceInfo& device : {kHopper, kAmpere}) {
    for (const Format& format : testing::every_format(Platform::kCuda)) {
      const BlockLayout layout = block_layout(format, device);
      for (const auto& [panels, blocks] : {std::pair(2, 1), {2, 35}, {64, 224}, {2004, 64}}) {
        const Tiling alone = tile_product(layout, panels, blocks, 1, device);
        for (int tokens = 1; tokens < 5000; tokens += 1 + tokens / 3) {
          SCOPED_TRACE(fmt::format("{}, {} x {}, {}", describe(format), panels, blocks, tokens));
          const Tiling it = tile_product(layout, panels, blocks, tokens, device);
          const std::size_t slices = divide_up(blocks, it.slice_blocks);
          const bool exact = layout.operand == Element::kInt8;
          ASSERT_TRUE(exact || it.slice_blocks == alone.slice_blocks);
          ASSERT_TRUE(it.splits == slices || (it.splits == 1 && (exact || it.tile < 256)));
          ASSERT_GE(it.token_tiles * it.tile, tokens);
          ASSERT_GE(it.stages, 2);
          ASSERT_LE(it.stages, kMostStages);
          ASSERT_LE(4 * it.tile * crossed_words(it.tile), it.stages * stage_bytes(layout, it.tile));
          ASSERT_LE(it.shared_bytes, device.shared_bytes);
        }
      }
    }
  }
}

/// Host memory, and no kernel but the one that copies.
class IdleDevice final : public Device {
 public:
  int captures = 0;
  int replays = 0;
  int copies = 0;
  bool fails = false;

  const DeviceInfo& info() const override { return kHopper; }
  const void* kernel(const std::string& name) override { return &*names_.insert(name).first; }

  Memory allocate(std::size_t bytes) override {
    return {new std::byte[bytes](), [](std::byte* it) { delete[] it; }};
  }
  Memory allocate_pinned(std::size_t bytes) override { return allocate(bytes); }
  void copy(void* to, const void* from, std::size_t bytes) override {
    wait();
    std::memcpy(to, from, bytes);
  }

  void launch(std::span<const Launch> launches) override {
    if (fails) fail("out of memory");
    pending_.append_range(launches);
  }
  std::function<void()> capture(std::span<const Launch> launches) override {
    ++captures;
    return [this, own = std::vector(std::from_range, launches)] {
      ++replays;
      launch(own);
    };
  }

  void wait() override {
    for (const Launch& it : std::exchange(pending_, {})) {
      if (it.kernel != kernel("copy")) continue;
      const auto [from, to, pieces] = read<CopyArguments>(it.arguments.data());
      std::memcpy(to, from, 16 * pieces);
      ++copies;
    }
  }

 private:
  std::set<std::string> names_;
  std::vector<Launch> pending_;
};

TEST(CudaQueue, AListThatComesAgainIsAGraphThatSeesNewUploads) {
  for (const bool graphs : {true, false}) {
    Queue queue(std::make_unique<IdleDevice>(), graphs);
    Scratch values(queue);
    values.reserve(4096);
    for (int step = 0; step < 5; ++step) {
      const int* held = values.hold<int>(std::vector(step + 1, step));
      for (int i = 0; i < 10; ++i) queue.add({queue.device().kernel("other")}, i);
      queue.finish();
      EXPECT_EQ(held[step], step);
    }
    const auto& device = static_cast<IdleDevice&>(queue.device());
    EXPECT_EQ(device.captures, graphs ? 1 : 0);
    EXPECT_EQ(device.replays, graphs ? 4 : 0);
  }
}

TEST(CudaQueue, UploadsKeepTheirValuesUntilTheyRun) {
  Queue queue(std::make_unique<IdleDevice>(), true);
  Scratch all(queue);
  constexpr std::size_t kCount = 1 << 16;  // The staging memory holds a few such.
  int* to = all.reserve<int>(40 * kCount);
  for (int i = 0; i < 40; ++i) {
    const std::vector values(kCount, i);
    queue.upload(to + i * kCount, std::as_bytes(std::span(values)));
    queue.submit();
  }
  queue.finish();
  for (int i = 0; i < 40; ++i) EXPECT_EQ(to[(i + 1) * kCount - 1], i);
}

TEST(CudaQueue, UploadsThatAFailedLaunchDroppedAreMadeAgain) {
  auto owned = std::make_unique<IdleDevice>();
  IdleDevice& device = *owned;
  WorkerPool pool(1);
  const auto backend = make_backend(std::move(owned), pool, /*graphs=*/false);
  const auto attention = backend->load(AttentionSpec{{1, 1, 1, 2}, {1}, {}, {1}});
  const auto copies_in_step = [&](int position) {
    const std::array<PageId, 1> pages{0};
    device.copies = 0;
    attention->apply(0, {{}, {{position, 1, 1, pages}}}, {nullptr, 1, 6}, Attention::Queries::kAll,
                     {});
    backend->submit();
    device.wait();
    return device.copies;
  };
  EXPECT_EQ(copies_in_step(0), 4);
  EXPECT_EQ(copies_in_step(0), 0);
  device.fails = true;
  EXPECT_THROW(copies_in_step(1), std::runtime_error);
  device.fails = false;
  EXPECT_EQ(copies_in_step(1), 4);
}

TEST(CrossCheck, PassesARightBackendAndStopsOneWhoseKernelsAreWrong) {
  WorkerPool pool(1);
  const auto rotation = std::make_shared<Rotation>(std::vector<float>(70, 1));
  const LinearSpec product{
      .parts = {{testing::random_matrix(*parse_method("q4").layers, 300, 70, 1, rotation)}}};
  const AttentionSpec attention{{2, 4, 2, 16}, std::vector(8, 0.1F), {}, {100}};

  const auto right = cross_checked(cpu::make_backend(pool), pool);
  EXPECT_NE(right->load(product), nullptr);
  EXPECT_NE(right->load(attention), nullptr);

  const auto wrong = cross_checked(make_backend(std::make_unique<IdleDevice>(), pool), pool);
  EXPECT_THAT([&] { wrong->load(product); },
              ThrowsMessage<std::runtime_error>(HasSubstr("300 rows in int4 x int8")));
  EXPECT_THAT([&] { wrong->load(attention); },
              ThrowsMessage<std::runtime_error>(HasSubstr("attention differs")));
}

}  // namespace
}  // namespace assay::cuda
