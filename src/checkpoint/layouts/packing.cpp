#include "checkpoint/layouts/packing.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"

namespace assay {
namespace {

using Word = std::uint32_t;

/// A line is one row of the table's words. This many share a cache line of a transposed tensor.
constexpr std::size_t kLinesPerTask = kCacheLine / sizeof(Word);

std::size_t word_bytes(const Packing& packing) { return packing.dtype == "I32" ? sizeof(Word) : 1; }

std::size_t fields_along(const Packing& packing, Packing::Axis axis) {
  return packing.along == axis ? 8 * word_bytes(packing) / packing.bits : 1;
}

class Unpacker {
 public:
  Unpacker(const StoredTensor& tensor, const Packing& packing, RowRange rows, std::size_t columns)
      : source_(tensor.bytes.data()),
        packing_(packing),
        rows_per_line_(fields_along(packing, Packing::Axis::kRows)),
        lines_(divide_up(rows.of, rows_per_line_)),
        columns_(columns),
        line_bytes_(tensor.bytes.size() / lines_),
        // Lines a power of two apart would evict each other from the cache.
        stride_(divide_up(line_bytes_, sizeof(Word)) + kLinesPerTask) {}

  std::size_t rows_per_task() const { return kLinesPerTask * rows_per_line_; }

  void unpack_rows(std::size_t first, std::size_t end, std::byte* destination) const {
    const std::size_t first_line = first / rows_per_line_;
    const std::vector<Word> words = gather(first_line, divide_up(end, rows_per_line_) - first_line);
    for (std::size_t row = first; row < end; ++row) {
      const Word* line = &words[(row / rows_per_line_ - first_line) * stride_];
      auto* codes = reinterpret_cast<std::uint8_t*>(destination + (row - first) * columns_);
      if (rows_per_line_ > 1) {
        pick_field(line, row % rows_per_line_, codes);
      } else {
        spread_fields(reinterpret_cast<const std::uint8_t*>(line), codes);
      }
    }
  }

 private:
  /// An aligned copy of some lines, so that what follows is a contiguous loop.
  std::vector<Word> gather(std::size_t first, std::size_t count) const {
    std::vector<Word> words(count * stride_);
    if (packing_.transposed) {
      for (std::size_t word = 0; word < line_bytes_ / sizeof(Word); ++word) {
        const std::byte* across = source_ + (word * lines_ + first) * sizeof(Word);
        for (std::size_t line = 0; line < count; ++line) {
          std::memcpy(&words[line * stride_ + word], across + line * sizeof(Word), sizeof(Word));
        }
      }
    } else {
      for (std::size_t line = 0; line < count; ++line) {
        std::memcpy(&words[line * stride_], source_ + (first + line) * line_bytes_, line_bytes_);
      }
    }
    if (const Word lowered_by = packing_.lowered_by; lowered_by != 0) {
      for (Word& word : words) word += lowered_by;
    }
    return words;
  }

  // These copy members, which a store of bytes could alias, so that the loops are vectorized.

  void pick_field(const Word* line, std::size_t row, std::uint8_t* codes) const {
    const int shift = packing_.bits * (packing_.interleaved ? row / 2 + row % 2 * 4 : row);
    const Word mask = (1U << packing_.bits) - 1;
    const int offset = packing_.offset;
    for (std::size_t i = 0, end = columns_; i < end; ++i) {
      codes[i] = (line[i] >> shift & mask) - offset;
    }
  }

  void spread_fields(const std::uint8_t* line, std::uint8_t* codes) const {
    const std::size_t columns = columns_;
    const int offset = packing_.offset;
    if (packing_.bits == 8) {
      for (std::size_t i = 0; i < columns; ++i) codes[i] = line[i] - offset;
      return;
    }
    for (std::size_t i = 0; i < columns / 2; ++i) {
      const std::uint8_t pair = line[i];
      codes[2 * i] = (pair & 15) - offset;
      codes[2 * i + 1] = (pair >> 4) - offset;
    }
    if (columns % 2 != 0) codes[columns - 1] = (line[columns / 2] & 15) - offset;
  }

  const std::byte* source_;
  Packing packing_;
  std::size_t rows_per_line_;
  std::size_t lines_;
  std::size_t columns_;
  std::size_t line_bytes_;
  std::size_t stride_;
};

}  // namespace

std::vector<std::size_t> Packing::shape(std::size_t rows, std::size_t columns) const {
  std::vector extents{divide_up(rows, fields_along(*this, Axis::kRows)),
                      divide_up(columns, fields_along(*this, Axis::kColumns))};
  if (transposed) std::ranges::reverse(extents);
  return extents;
}

void unpack(const StoredTensor& tensor, const Packing& packing, RowRange rows, std::size_t columns,
            std::span<std::byte> destination, WorkerPool& pool) {
  const Unpacker unpacker(tensor, packing, rows, columns);
  const std::size_t step = unpacker.rows_per_task();
  pool.for_each(divide_up(rows.count, step), [&](std::size_t task, int /*worker*/) {
    const std::size_t done = task * step;
    unpacker.unpack_rows(rows.first + done, rows.first + std::min(done + step, rows.count),
                         &destination[done * columns]);
  });
}

}  // namespace assay
