#include <fcntl.h>
#include <rapidcheck.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/faults.h"
#include "base/json_lines.h"
#include "base/mapped_file.h"
#include "base/progress.h"
#include "base/whole_file.h"
#include "support/refusal.h"
#include "support/temp_dir.h"

namespace assay::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

std::string contents(const fs::path& path) { return std::string(MappedFile(path).text()); }

std::vector<fs::path> entries(const TempDir& folder) {
  return {fs::directory_iterator(folder.path()), fs::directory_iterator()};
}

std::string read_some(int descriptor) {
  std::array<char, 4096> bytes{};
  return {bytes.data(),
          static_cast<std::size_t>(std::max(read(descriptor, bytes.data(), 4096), 0L))};
}

/// The screen of a new terminal, whose path ptsname gives.
int open_screen() {
  const int screen = posix_openpt(O_RDWR | O_NOCTTY);
  const winsize size{.ws_row = 24, .ws_col = 60};
  if (unlockpt(screen) != 0 || ioctl(screen, TIOCSWINSZ, &size) != 0) fail("there is no terminal");
  return screen;
}

/// While it lives, `stream` writes to `descriptor`, which it closes.
class Redirection {
 public:
  Redirection(FILE* stream, int descriptor) : stream_(stream), original_(dup(fileno(stream))) {
    switch_to(descriptor);
  }
  ~Redirection() { switch_to(original_); }

 private:
  void switch_to(int descriptor) {
    std::fflush(stream_);
    dup2(descriptor, fileno(stream_));
    close(descriptor);
  }

  FILE* stream_;
  int original_;
};

TEST(WholeFile, CreatesTheFoldersOnTheWay) {
  const TempDir folder;
  write_whole_file(folder.path() / "a/b/file", "x\0y"s);
  EXPECT_EQ(contents(folder.path() / "a/b/file"), "x\0y"s);
}

TEST(WholeFile, ReplacingKeepsPermissionsAndDoesNotDisturbAReader) {
  const TempDir folder;
  const fs::path path = folder.write("file", "old");
  permissions(path, fs::perms{0606});
  const MappedFile reader(path);
  write_whole_file(path, "");
  EXPECT_EQ(contents(path), "");
  EXPECT_EQ(reader.text(), "old");
  EXPECT_EQ(status(path).permissions(), fs::perms{0606});
  EXPECT_THAT(entries(folder), ElementsAre(path));
}

TEST(WholeFile, FollowsLinksEvenToAFileThatIsNotThereYet) {
  const TempDir folder;
  fs::create_symlink("second", folder.path() / "first");
  fs::create_symlink("runs/file", folder.path() / "second");
  for (const char* text : {"created", "replaced"}) {
    write_whole_file(folder.path() / "first", text);
    ASSERT_TRUE(is_symlink(folder.path() / "first"));
    EXPECT_EQ(contents(folder.path() / "runs/file"), text);
  }
}

TEST(WholeFile, AFailedWriteLeavesTheOldContentsAndNoDraft) {
  const TempDir folder;
  const fs::path path = folder.write("file", "old");
  const auto write_past_a_size_limit = [&] {
    const rlimit limit{1000, 1000};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, SIG_IGN);
    try {
      write_whole_file(path, std::string(2000, 'x'));
    } catch (const std::runtime_error& error) {
      std::fputs(error.what(), stderr);
    }
    _exit(0);
  };
  EXPECT_EXIT(write_past_a_size_limit(), ::testing::ExitedWithCode(0),
              "file: cannot write: File too large");
  EXPECT_EQ(contents(path), "old");
  EXPECT_THAT(entries(folder), ElementsAre(path));
}

TEST(WholeFile, WritesIntoAPipeOrADevice) {
  const TempDir folder;
  const fs::path pipe = folder.path() / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  const int reader = open(pipe.c_str(), O_RDONLY | O_NONBLOCK);
  const int screen = open_screen();

  for (const auto& [path, other_end] : {std::pair{pipe, reader}, {ptsname(screen), screen}}) {
    require_writable(path);
    write_whole_file(path, "text");
    EXPECT_EQ(read_some(other_end), "text");
    EXPECT_TRUE(is_other(path));
    close(other_end);
  }
}

TEST(WholeFile, TakesItsTurnOnAStandardStreamThatLeadsToAFile) {
  for (FILE* stream : {stdout, stderr}) {
    const TempDir folder;
    const fs::path path = folder.write("output", "");
    {
      const Redirection redirection(stream, open(path.c_str(), O_WRONLY));
      std::fputs("one ", stream);
      write_whole_file(fmt::format("/dev/fd/{}", fileno(stream)), "two ");
      std::fputs("three", stream);
    }
    EXPECT_EQ(contents(path), "one two three");
  }
}

TEST(RequireWritable, TakesANewPathAndCreatesNothing) {
  const TempDir folder;
  require_writable(folder.path() / "a/b/file");
  EXPECT_THAT(entries(folder), IsEmpty());
}

TEST(RequireWritable, RefusesWhatWritingWouldFailOn) {
  const TempDir folder;
  folder.write("file", "");
  fs::create_symlink("loop", folder.path() / "loop");
  fs::create_symlink("file/below", folder.path() / "astray");
  fs::create_symlink("absent", folder.path() / "dangling");
  const std::pair<std::string, const char*> cases[] = {
      {".", "not a file's name"},     {"new/", "not a file's name"},
      {"new/.", "not a file's name"}, {"file/a/b", "Not a directory"},
      {"astray", "Not a directory"},  {"loop", "symbolic links"},
      {"dangling/a", "No such file"}, {std::string(300, 'a'), "too long"},
  };
  for (const auto& [name, cause] : cases) {
    const fs::path path = folder.path() / name;
    EXPECT_THAT([&] { require_writable(path); }, refused_with(path.string(), cause));
    EXPECT_THROW(write_whole_file(path, ""), std::runtime_error) << name;
  }
}

TEST(RequireWritable, RefusesAReadOnlyFileOrFolder) {
  if (geteuid() == 0) GTEST_SKIP() << "permissions do not bind the superuser";
  const TempDir folder;
  permissions(folder.write("file", ""), fs::perms{0400});
  create_directory(folder.path() / "folder");
  permissions(folder.path() / "folder", fs::perms{0500});
  for (const char* name : {"file", "folder/a/b"}) {
    EXPECT_THAT([&] { require_writable(folder.path() / name); }, refused_with("Permission denied"));
  }
}

struct Reading {
  std::vector<int> values;
  std::vector<std::string> faults;
};

/// Each line should hold an integer `n`, which may not be 13.
Reading read_lines(std::string_view text) {
  Reading reading;
  Faults faults;
  faults.attempt([&] {
    for_each_json_line(text, "data", [&](const Field& line) {
      if (line["n"].integer(0) == 13) refuse("unlucky");
      reading.values.push_back(line["n"].integer(0));
    });
  });
  reading.faults = faults.messages();
  return reading;
}

TEST(JsonLines, ReadsAFileSavedOnWindows) {
  const TempDir folder;
  const fs::path path = folder.write("a.jsonl", "\xEF\xBB\xBF\r\n{\"n\": 1}\r\n \r\n{\"n\": null}");
  std::vector<int> values;
  const auto visit = [&](const Field& line) { values.push_back(line["n"].integer(0)); };
  EXPECT_THAT([&] { read_json_lines(path, visit); }, refused_with(path.string() + ":4: n: "));
  EXPECT_THAT(values, ElementsAre(1));
}

TEST(JsonLines, EachFaultNamesTheLineOfTheFileAndNoOther) {
  EXPECT_THAT(read_lines("{\"n\": 1}\n{\"n\": }\n[]\n{}\n{\"n\": 13}").faults,
              ElementsAre(StartsWith("data:2: not valid JSON: parse error at column 7: "),
                          "data:3: expected an object, got a JSON array",
                          StartsWith("data:4: n: is missing"), "data:5: unlucky"));
}

TEST(JsonLines, AnotherKindOfFileGetsOneMessage) {
  const std::pair<std::string, const char*> cases[] = {
      {"\n[\n  {\"n\": 1},\n  {\"n\": 2}\n]\n", "a JSON array"},
      {R"([{"n": 1}])", "a JSON array"},
      {"{\r\n  \"n\": 1\r\n}\r\n", "over several lines"},
      {"\xFF\xFE{\0}\0\n\0{\0}\0"s, "UTF-16"},
      {"\xFE\xFF\0{\0}\0\n\0{\0}"s, "UTF-16"},
      {"{\0}\0\n\0{\0}\0"s, "UTF-16"},
      {"\x1F\x8B\n\n.\n.", "gzip"},
      {"PAR1\n.\n.", "Parquet"},
  };
  for (const auto& [text, kind] : cases) {
    EXPECT_THAT(read_lines(text).faults,
                ElementsAre(AllOf(StartsWith("data: expected JSONL"), HasSubstr(kind))));
  }
}

TEST(JsonLines, VisitsEachGoodLineAndNumbersTheFirstFiveBadOnes) {
  EXPECT_TRUE(rc::check([](const std::vector<unsigned char>& lines) {
    std::string text = *rc::gen::element(""s, "\xEF\xBB\xBF"s);
    Reading expected;
    for (std::size_t i = 0; i < lines.size(); ++i) {
      if (i > 0) text += *rc::gen::element("\n"s, "\r\n"s);
      const bool is_read = expected.faults.size() < 5;
      if (lines[i] % 16 == 0) {
        text += *rc::gen::element("{}"s, "{\"n\""s, "1 2"s, "{} {}"s, "\"\xFF\""s, "   \0"s);
        if (is_read) expected.faults.push_back(fmt::format("data:{}: ", i + 1));
      } else if (lines[i] % 4 == 0) {
        text += *rc::gen::element(""s, " \t"s);
      } else {
        text += fmt::format(R"( {{"n": {}, "text": "a\nb"}})", 100 + i);
        if (is_read) expected.values.push_back(100 + i);
      }
    }
    const Reading reading = read_lines(text);
    RC_ASSERT(reading.values == expected.values);
    RC_ASSERT(std::ranges::equal(reading.faults, expected.faults, [](auto& fault, auto& start) {
      return fault.starts_with(start);
    }));
  }));
}

/// What `job` shows on a terminal.
template <class Job>
std::string on_a_terminal(const Job& job) {
  const int screen = open_screen();
  {
    const Redirection redirection(stderr, open(ptsname(screen), O_WRONLY | O_NOCTTY));
    job();
  }
  std::string shown;
  for (std::string more; !(more = read_some(screen)).empty();) shown += more;
  close(screen);
  return shown;
}

TEST(Progress, AShortOrEmptyJobShowsNothing) {
  EXPECT_EQ(on_a_terminal([] {
              Progress progress("job", 3, "steps");
              for (int step = 0; step < 3; ++step) progress.advance();
              Progress("job", 0, "steps").advance();
            }),
            "");
}

TEST(Progress, ABarFillsOneLineAndEndsIt) {
  const std::string shown = on_a_terminal([] {
    Progress resumed("é", 4, "steps", 1);
    Progress abandoned(std::string(100, 'x'), 4, "steps");
    std::this_thread::sleep_for(550ms);
    resumed.advance();
    for (int again = 0; again < 2; ++again) resumed.update(4);
    abandoned.advance();
  });
  EXPECT_THAT(shown, ::testing::MatchesRegex("\ré \\[={8} {8}\\] 2 of 4 steps, [0-9]+ s left +"
                                             "\ré \\[={16}\\] 4 of 4 steps, [0-9]+ s +\r\n"
                                             "\rx{59}\r\n"));
}

TEST(Progress, DescribesSecondsInTwoUnitsAtMost) {
  const std::pair<double, const char*> cases[] = {
      {0.4, "0 s"}, {59.6, "1 min 0 s"}, {3599, "59 min 59 s"}, {7530, "2 h 5 min"}};
  for (const auto& [seconds, text] : cases) EXPECT_EQ(describe_seconds(seconds), text);
}

}  // namespace
}  // namespace assay::testing
