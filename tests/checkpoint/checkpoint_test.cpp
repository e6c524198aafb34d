#include "checkpoint/checkpoint.h"

#include <rapidcheck.h>

#include "checkpoint/safetensors.h"
#include "support/refusal.h"
#include "support/safetensors_writer.h"
#include "support/temp_dir.h"

namespace assay::testing {
namespace {

Checkpoint::Tensors parse(std::string_view file) {
  return parse_safetensors(std::as_bytes(std::span(file)), "file");
}

std::string_view text_of(const StoredTensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()};
}

std::vector<TensorToWrite> any_tensors() {
  const std::vector<std::pair<std::string, std::size_t>> dtypes = {
      {"BF16", 2}, {"F16", 2}, {"F32", 4}, {"U8", 1}, {"I64", 8}};
  std::vector<TensorToWrite> tensors(*rc::gen::inRange(0, 6));
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    auto [dtype, size] = *rc::gen::elementOf(dtypes);
    std::vector<std::size_t> shape(*rc::gen::inRange(0, 4));
    for (std::size_t& extent : shape) size *= extent = *rc::gen::inRange(0, 5);
    tensors[i] = {fmt::format("t{}", 9 - i), dtype, shape, std::string(size, 'a' + i)};
  }
  return tensors;
}

TEST(Safetensors, ReadsBackWhatWasWritten) {
  EXPECT_TRUE(rc::check([] {
    const std::vector<TensorToWrite> written = any_tensors();
    const std::string file = safetensors_file(written);
    const Checkpoint::Tensors tensors = parse(file);
    RC_ASSERT(tensors.size() == written.size());
    for (const TensorToWrite& expected : written) {
      const StoredTensor& tensor = tensors.at(expected.name);
      RC_ASSERT(tensor.dtype == expected.dtype && tensor.shape == expected.shape);
      RC_ASSERT(std::string(text_of(tensor)) == expected.bytes);
    }
  }));
}

TEST(Safetensors, EveryPrefixOfAFileIsCalledTruncated) {
  const std::string file = safetensors_file({{"a", "F32", {2}, "12345678"}, {"b", "U8", {}, "9"}});
  for (std::size_t size = 0; size < file.size(); ++size) {
    EXPECT_THAT([&] { parse(file.substr(0, size)); }, refused_with("file: ", "truncated"));
  }
}

TEST(Safetensors, ADamagedFileIsRefusedOrStaysInBounds) {
  EXPECT_TRUE(rc::check([] {
    const std::string whole = safetensors_file(any_tensors());
    for (int trial = 0; trial < 30; ++trial) {
      std::string file = whole;
      file[*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, file.size()))] =
          *rc::gen::elementOf(std::string("0123456789-.,e\"[]{}\xFF"));
      try {
        for (const auto& [name, tensor] : parse(file)) {
          const std::string_view bytes = text_of(tensor);
          RC_ASSERT(bytes.data() - file.data() + bytes.size() <= file.size());
          std::size_t count = 1;
          for (const std::size_t extent : tensor.shape) count *= extent;
          if (tensor.element) RC_ASSERT(count * bits_of(*tensor.element) == bytes.size() * 8);
        }
      } catch (const InputError& error) {
        RC_ASSERT(std::string_view(error.what()).starts_with("file: "));
      }
    }
  }));
}

TEST(Safetensors, KnowsWhichDtypesAreElements) {
  const std::string file = safetensors_file({{"a", "BF16", {}, "12"},
                                             {"b", "F16", {}, "12"},
                                             {"c", "F32", {}, "1234"},
                                             {"d", "I8", {}, "1"},
                                             {"e", "F6_E2M3", {4}, "123"}});
  std::vector<std::optional<Element>> elements;
  for (const auto& [name, tensor] : parse(file)) elements.push_back(tensor.element);
  EXPECT_THAT(elements, ::testing::ElementsAre(Element::kBFloat16, Element::kFloat16,
                                               Element::kFloat32, std::nullopt, std::nullopt));
}

TEST(Safetensors, NamesWhatIsWrongWithAHeader) {
  const auto entry = [](const char* name, const char* dtype, const char* shape, const char* span) {
    return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype,
                       shape, span);
  };
  const std::string first = entry("a", "U8", "2", "0,2") + ",";
  const std::pair<std::string, const char*> cases[] = {
      {entry("a", "Q4", "4", "0,4"), R"(tensor 'a': unknown dtype "Q4")"},
      {entry("a", "U8", "-4", "0,4"), "'shape' must be"},
      {entry("a", "U8", "4", "0,4.0"), "'data_offsets' must be"},
      {entry("a", "U8", "4", "4,0"), "in that order"},
      {entry("a", "U8", "4", "0"), "a start and an end"},
      {entry("a", "F32", "2,1", "0,4"),
       "F32 of shape [2, 1] takes 8 bytes, but its offsets span 4"},
      {entry("a", "F4", "9", "0,4"), "takes 4.5 bytes"},
      {entry("a", "F32", "4611686018427387905", "0,4"), "too large"},  // Would wrap to 4 bytes.
      {entry("a", "U8", "3", "0,3"), "the last 1 bytes belong to no tensor"},
      {first + entry("b", "U8", "3", "1,4"), "'b' overlaps"},
      {first + entry("b", "U8", "1", "3,4"), "'b' follows a hole"},
      {first + entry("a", "U8", "2", "2,4"), "'a' appears twice"},
      {R"("a":7)", "'dtype' must be"},
      {R"("a")", "header: not valid JSON"},
  };
  for (const auto& [members, message] : cases) {
    EXPECT_THAT([&] { parse(safetensors_file("{" + members + "}", "1234")); },
                refused_with(message));
  }
}

TEST(Safetensors, RecognisesOtherFiles) {
  EXPECT_THAT([] { parse("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"); },
              refused_with("git lfs pull"));
  for (const std::string& file :
       {std::string("<!DOCTYPE html>"), std::string(64, '\0'), safetensors_file("[]", "")}) {
    EXPECT_THAT([&] { parse(file); }, refused_with("not a safetensors file"));
  }
}

class Shards : public ::testing::Test {
 protected:
  Shards() {
    write_safetensors(folder.path() / "1.safetensors", {a, b});
    write_safetensors(folder.path() / "2.safetensors", {c});
  }

  auto opening(const std::string& weight_map) const {
    folder.write(kShardIndexFile, R"({"metadata": {}, "weight_map": {)" + weight_map + "}}");
    return [this] { return Checkpoint(folder.path()); };
  }

  const TensorToWrite a{"a", "U8", {1}, "A"}, b{"b", "U8", {1}, "B"}, c{"c", "U8", {1}, "C"};
  const std::string right = R"("a": "1.safetensors", "b": "1.safetensors", "c": "2.safetensors")";
  TempDir folder;
};

TEST_F(Shards, AreJoined) {
  const Checkpoint checkpoint = opening(right)();
  std::string contents;
  for (const auto& [name, tensor] : checkpoint.tensors()) contents += text_of(tensor);
  EXPECT_EQ(contents, "ABC");
}

TEST_F(Shards, YieldToASingleFile) {
  write_safetensors(folder.path() / kWeightsFile, {a});
  EXPECT_EQ(opening(right)().tensors().size(), 1);
}

TEST_F(Shards, MustAgreeWithTheIndex) {
  EXPECT_THAT(opening(""), refused_with("'weight_map' must be"));
  EXPECT_THAT(opening(R"("a": "1.safetensors")"), refused_with("'b' is in 1.", "omits it"));
  EXPECT_THAT(opening(right + R"(, "d": "2.safetensors")"), refused_with("'d' is not in 2."));
  EXPECT_THAT(opening(right + R"(, "d": "3.safetensors")"),
              refused_with("3.safetensors is missing"));
  write_safetensors(folder.path() / "2.safetensors", {b, c});
  EXPECT_THAT(opening(right), refused_with("'b' is in 2.safetensors", "puts it in 1.safetensors"));
}

TEST_F(Shards, MustLieInTheFolder) {
  for (const std::string name : {R"("../1.safetensors")", R"("/1.safetensors")", R"("..")",
                                 R"("..\u0000.safetensors")", R"("")", "1"}) {
    EXPECT_THAT(opening(R"("a": )" + name), refused_with(name + " is not the name of"));
  }
}

TEST(Checkpoint, SaysWhatAFolderHoldsInstead) {
  const TempDir folder;
  const auto open = [&] { return Checkpoint(folder.path()); };
  EXPECT_THAT([&] { return Checkpoint(folder.path() / "x"); },
              refused_with("cannot read the folder"));
  EXPECT_THAT(open, refused_with("found neither model.safetensors nor"));
  folder.write("pytorch_model.bin", "");
  EXPECT_THAT(open, refused_with("only pytorch_model.bin", "save_pretrained"));
  folder.write("q4.gguf", "");
  EXPECT_THAT(open, refused_with("only q4.gguf", "does not read GGUF"));
  folder.write("model-1-of-2.safetensors", "");
  EXPECT_THAT(open, refused_with("download the index"));
}

}  // namespace
}  // namespace assay::testing
