#include <sys/stat.h>

#include "base/hash.h"
#include "base/mapped_file.h"
#include "support/refusal.h"
#include "support/temp_dir.h"

namespace assay::testing {
namespace {

TEST(MappedFile, TextDropsAByteOrderMarkAndBytesKeepIt) {
  const TempDir folder;
  const MappedFile file(folder.write("a", "\xEF\xBB\xBFtext"));
  EXPECT_EQ(file.text(), "text");
  EXPECT_EQ(file.bytes().size(), 7);
  EXPECT_EQ(MappedFile(folder.write("empty", "")).text(), "");
}

TEST(MappedFile, StaysReadableAfterAMoveAndARelease) {
  const std::string contents(20'000, 'x');
  const MappedFile file = [&] {
    MappedFile first(TempDir().write("a", contents));
    return MappedFile(std::move(first));
  }();
  MappedFile::release(file.bytes().subspan(5000, 10'000));
  EXPECT_EQ(file.text(), contents);
}

TEST(MappedFile, RefusesWhatIsNotAFile) {
  const TempDir folder;
  ASSERT_EQ(mkfifo((folder.path() / "pipe").c_str(), 0600), 0);
  for (const std::string path : {folder.path(), folder.path() / "absent", folder.path() / "pipe"}) {
    EXPECT_THAT([&] { return MappedFile(path); }, refused_with(path + ": cannot read"));
  }
}

TEST(Hasher, GivesTheDigestsOfFips180) {
  const auto digest = [](Hasher::Algorithm algorithm) {
    Hasher hasher(algorithm);
    for (const char* piece : {"a", "", "bc"}) hasher.update(piece);
    return std::move(hasher).finish();
  };
  EXPECT_EQ(digest(Hasher::Algorithm::kSha1), "a9993e364706816aba3e25717850c26c9cd0d89d");
  EXPECT_EQ(digest(Hasher::Algorithm::kSha256),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

}  // namespace
}  // namespace assay::testing
