#include "checkpoint/safetensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/json.h"

namespace assay {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are used as they are stored");

constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

struct Dtype {
  std::string_view name;
  std::size_t bits;
  std::optional<Element> element;
};

// clang-format off
constexpr auto kDtypes = std::to_array<Dtype>({
    {"BF16", 16, Element::kBFloat16}, {"F16", 16, Element::kFloat16}, {"F32", 32, Element::kFloat32},
    {"F64", 64}, {"C64", 64}, {"F4", 4}, {"F6_E2M3", 6}, {"F6_E3M2", 6},
    {"F8_E4M3", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2", 8}, {"F8_E5M2FNUZ", 8}, {"F8_E8M0", 8},
    {"BOOL", 8}, {"I8", 8}, {"I16", 16}, {"I32", 32}, {"I64", 64},
    {"U8", 8}, {"U16", 16}, {"U32", 32}, {"U64", 64},
});
// clang-format on

/// One tensor as the header describes it. Offsets count from the end of the header.
struct Entry {
  std::string_view name;
  const Dtype* dtype;
  std::vector<std::size_t> shape;
  std::size_t begin;
  std::size_t end;
};

[[noreturn]] void refuse_truncated(std::string_view source, std::size_t missing_bytes) {
  refuse("{}: the file is truncated: at least {} more bytes are expected; download it again",
         source, missing_bytes);
}

std::string_view header_of(std::string_view file, std::string_view source) {
  if (file.starts_with("version https://git-lfs")) {
    refuse("{}: this is a Git LFS pointer, not the weights; run 'git lfs pull' in its folder",
           source);
  }
  std::uint64_t length = 0;
  if (file.size() < sizeof length) refuse_truncated(source, sizeof length - file.size());
  std::memcpy(&length, file.data(), sizeof length);
  file.remove_prefix(sizeof length);
  if (length == 0 || length > kMaxHeaderBytes) {
    refuse("{}: not a safetensors file: its header claims {} bytes, outside 1 to {}", source,
           length, kMaxHeaderBytes);
  }
  if (length > file.size()) refuse_truncated(source, length - file.size());
  return file.substr(0, length);
}

std::vector<std::size_t> sizes_in(const Json& fields, std::string_view key,
                                  std::string_view where) {
  const auto list = fields.find(key);
  if (list == fields.end() || !list->is_array() ||
      !std::ranges::all_of(*list, &Json::is_number_unsigned)) {
    refuse("{}: '{}' must be a list of non-negative integers", where, key);
  }
  return list->get<std::vector<std::size_t>>();
}

const Dtype& dtype_in(const Json& fields, std::string_view where) {
  const auto name = fields.find("dtype");
  if (name == fields.end() || !name->is_string()) refuse("{}: 'dtype' must be a string", where);
  const auto dtype = std::ranges::find(kDtypes, name->get<std::string_view>(), &Dtype::name);
  if (dtype == kDtypes.end()) refuse("{}: unknown dtype {:.60}", where, name->dump());
  return *dtype;
}

Entry read_entry(std::string_view name, const Json& fields, std::string_view source) {
  const std::string where = fmt::format("{}: tensor '{:.200}'", source, name);
  const Dtype& dtype = dtype_in(fields, where);
  std::vector<std::size_t> shape = sizes_in(fields, "shape", where);
  const std::vector<std::size_t> offsets = sizes_in(fields, "data_offsets", where);
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    refuse("{}: 'data_offsets' must be a start and an end, in that order", where);
  }

  std::size_t bits = dtype.bits;
  for (const std::size_t extent : shape) {
    if (__builtin_mul_overflow(bits, extent, &bits)) refuse("{}: its shape is too large", where);
  }
  if (bits % 8 != 0 || bits / 8 != offsets[1] - offsets[0]) {
    refuse("{}: {} of shape {:.200} takes {} bytes, but its offsets span {}", where, dtype.name,
           fmt::format("{}", shape), static_cast<double>(bits) / 8, offsets[1] - offsets[0]);
  }
  return {name, &dtype, std::move(shape), offsets[0], offsets[1]};
}

void check_coverage(std::vector<Entry>& entries, std::size_t data_bytes, std::string_view source) {
  std::ranges::sort(entries, {}, [](const Entry& it) { return std::pair(it.begin, it.end); });
  std::size_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) {
      refuse("{}: tensor '{:.200}' {}: it starts at byte {} of the data, not {}", source,
             entry.name, entry.begin < covered ? "overlaps another" : "follows a hole", entry.begin,
             covered);
    }
    covered = entry.end;
  }
  if (covered > data_bytes) refuse_truncated(source, covered - data_bytes);
  if (covered < data_bytes) {
    refuse("{}: the last {} bytes belong to no tensor; download the file again", source,
           data_bytes - covered);
  }
}

bool is_shard_name(const std::string& name) {
  return name.ends_with(".safetensors") &&
         std::ranges::none_of(name, [](unsigned char c) { return c == '/' || c < ' '; });
}

}  // namespace

Checkpoint::Tensors parse_safetensors(std::span<const std::byte> file, std::string_view source) {
  const std::string_view text =
      header_of({reinterpret_cast<const char*>(file.data()), file.size()}, source);
  const Json header = parse_json(text, fmt::format("{}: header", source));
  if (!header.is_object()) refuse("{}: not a safetensors file: its header is no object", source);

  std::vector<Entry> entries;
  for (const auto& [name, fields] : header.get_ref<const Json::object_t&>()) {
    if (name != "__metadata__") entries.push_back(read_entry(name, fields, source));
  }
  const std::span data = file.subspan(sizeof(std::uint64_t) + text.size());
  check_coverage(entries, data.size(), source);

  Checkpoint::Tensors tensors;
  for (Entry& entry : entries) {
    tensors.emplace(
        entry.name,
        StoredTensor{std::string(entry.name), std::string(entry.dtype->name), entry.dtype->element,
                     std::move(entry.shape), data.subspan(entry.begin, entry.end - entry.begin)});
  }
  return tensors;
}

std::map<std::string, std::string> read_shard_index(const std::filesystem::path& path) {
  const Json index = read_json(path);
  const auto weight_map = index.find("weight_map");
  if (weight_map == index.end() || !weight_map->is_object() || weight_map->empty()) {
    refuse("{}: 'weight_map' must be an object that names each tensor's file", path.string());
  }
  std::map<std::string, std::string> shard_of;
  for (const auto& [tensor, shard] : weight_map->get_ref<const Json::object_t&>()) {
    if (!shard.is_string() || !is_shard_name(shard)) {
      refuse("{}: tensor '{:.200}': {:.200} is not the name of a .safetensors file in this folder",
             path.string(), tensor, shard.dump());
    }
    shard_of.emplace(tensor, shard);
  }
  return shard_of;
}

}  // namespace assay
