#include "checkpoint/hub.h"

#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>

#include <future>
#include <sstream>

#include "base/mapped_file.h"
#include "mock_hub.h"
#include "support/refusal.h"
#include "support/temp_dir.h"

namespace assay::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using Reply = MockHub::Reply;
using Request = MockHub::Request;

constexpr const char* kWeights = "model.safetensors";

auto fails_with(const char* part) {
  return ::testing::ThrowsMessage<std::runtime_error>(HasSubstr(part));
}

bool is_weights(const Request& request) { return request.path == "/contents/model.safetensors"; }

class Hub : public ::testing::Test {
 protected:
  Hub() {
    setenv("no_proxy", "127.0.0.1", 1);
    spdlog::set_default_logger(std::make_shared<spdlog::logger>(
        "test", std::make_shared<spdlog::sinks::ostream_sink_mt>(log)));
    hub.files = {
        {"config.json", "{}"}, {"tokenizer.json", "[1]"}, {"tokenizer_config.json", "[2]"}};
    for (int i = 0; i < 20000; ++i) hub.files[kWeights] += fmt::format("{:5}", i);
  }
  ~Hub() override { spdlog::default_logger()->sinks().clear(); }

  fs::path fetch(ModelFiles files = ModelFiles::kAll) const {
    return fetch_model("owner/model", files, settings);
  }
  auto fetching() const {
    return [this] { fetch(); };
  }

  fs::path model() const { return cache.path() / "models--owner--model"; }
  fs::path snapshot() const { return model() / "snapshots" / hub.commit; }
  fs::path blob(const std::string& file) const { return model() / "blobs" / hub.hash_of(file); }

  std::map<std::string, std::string> cached() const {
    std::map<std::string, std::string> files;
    for (const fs::path& file : fs::directory_iterator(snapshot())) {
      files[file.filename()] = MappedFile(file).text();
    }
    return files;
  }

  void expect_whole_model() const {
    EXPECT_EQ(fetch(), snapshot());
    EXPECT_TRUE(cached() == hub.files);
  }

  std::vector<std::string> ranges_asked() {
    std::vector<std::string> ranges;
    for (const Request& request : hub.storage.take_requests()) ranges.push_back(request.range);
    return ranges;
  }

  void answer_always(const Reply& reply) {
    hub.tamper = [reply](const Request&, Reply& actual) { actual = reply; };
  }
  void tamper_with_weights(const std::function<void(Reply&)>& change) {
    hub.tamper = [change](const Request& request, Reply& reply) {
      if (is_weights(request)) change(reply);
    };
  }
  void behave() {
    hub.tamper = [](const Request&, Reply&) {};
  }

  std::ostringstream log;
  TempDir cache;
  MockHub hub;
  HubSettings settings{
      .cache = cache.path(), .endpoint = hub.front.address(), .first_retry_delay = {}};
};

TEST_F(Hub, FetchesOnlyWhatIsNeededIntoTheStandardLayout) {
  const auto needed = hub.files;
  hub.files["README.md"] = hub.files["consolidated.safetensors"] = "unwanted";
  EXPECT_EQ(fetch(), snapshot());
  EXPECT_TRUE(cached() == needed);
  EXPECT_EQ(MappedFile(model() / "refs/main").text(), hub.commit);
  // What `git hash-object` gives for "{}".
  EXPECT_EQ(read_symlink(snapshot() / "config.json"),
            "../../blobs/9e26dfeeb6e641a33dae4961196235bdb965b21b");
  EXPECT_THAT(log.str(), HasSubstr("downloading model.safetensors (100.0 kB)"));
}

TEST_F(Hub, FetchesTheShardsThatTheIndexNames) {
  hub.files.erase(kWeights);
  hub.files["model.safetensors.index.json"] =
      R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors", "c": "1.safetensors"}})";
  hub.files["1.safetensors"] = "one";
  EXPECT_THAT(fetching(), refused_with("has no 2.safetensors"));
  hub.files["2.safetensors"] = "two";
  expect_whole_model();
  hub.front.take_requests();
  fetch();
  EXPECT_THAT(hub.front.take_requests(), IsEmpty());
}

TEST_F(Hub, ACachedModelMakesNoRequest) {
  hub.files["chat_template.jinja"] = "";
  fetch();
  hub.front.take_requests();
  expect_whole_model();
  EXPECT_THAT(hub.front.take_requests(), IsEmpty());
}

TEST_F(Hub, CompletesAModelAtTheCommitOfItsConfig) {
  fetch(ModelFiles::kConfig);
  EXPECT_THAT(cached(), SizeIs(1));
  hub.front.take_requests();
  expect_whole_model();
  EXPECT_THAT(hub.front.take_requests(),
              Each(::testing::Field(&Request::path, Not(HasSubstr("/main/")))));
}

TEST_F(Hub, FetchesAllButTheWeights) {
  fetch(ModelFiles::kAllButWeights);
  EXPECT_TRUE(exists(snapshot() / "tokenizer_config.json"));
  EXPECT_THAT(hub.storage.take_requests(), IsEmpty());
  EXPECT_FALSE(has_whole_checkpoint(snapshot()));
  expect_whole_model();
  EXPECT_TRUE(has_whole_checkpoint(snapshot()));
}

TEST_F(Hub, QuantizationSettingsComeWithTheConfig) {
  for (const char* file : {"hf_quant_config.json", "quantize_config.json", "quant_config.json"}) {
    hub.files[file] = file;
  }
  fetch(ModelFiles::kConfig);
  EXPECT_THAT(cached(), SizeIs(4));
  expect_whole_model();
}

TEST_F(Hub, RestoresWhatWasDeletedOrCutShort) {
  fetch();
  remove(blob("tokenizer_config.json"));
  remove(snapshot() / kWeights);
  resize_file(blob(kWeights), 10);
  expect_whole_model();
}

TEST_F(Hub, AWholeModelStartsWithoutTheHubEvenIfOptionalFilesAreInDoubt) {
  fetch();
  remove_all(model() / ".no_exist");
  hub.front.take_requests();
  answer_always({503});
  expect_whole_model();
  EXPECT_THAT(hub.front.take_requests(), SizeIs(1));
  EXPECT_THAT(log.str(), HasSubstr("without knowing whether it also has generation_config.json"));
}

TEST_F(Hub, OfflineRefusesWhatIsKnownToBeMissing) {
  settings.offline = true;
  EXPECT_THAT(fetching(), refused_with("config.json is not in the cache", "HF_HUB_OFFLINE"));
  EXPECT_THAT(hub.front.take_requests(), IsEmpty());

  settings.offline = false;
  fetch();
  settings.offline = true;
  expect_whole_model();
  remove(snapshot() / "tokenizer_config.json");
  create_directory(model() / "trees");
  std::ofstream(model() / "trees" / (hub.commit + ".json"))
      << R"({"files": {"tokenizer_config.json": {"size": 3}}})";
  EXPECT_THAT(fetching(), refused_with("tokenizer_config.json is not in the cache"));
}

TEST_F(Hub, ResumesForAsLongAsTransfersMakeProgress) {
  tamper_with_weights([](Reply& reply) { reply.hang_up_after = 10000; });
  expect_whole_model();
  EXPECT_THAT(ranges_asked(), AllOf(SizeIs(10), Contains("bytes=90000-")));
}

TEST_F(Hub, TheNextRunResumesADownloadThatWasGivenUp) {
  tamper_with_weights([](Reply& reply) { reply.hang_up_after = reply.status == 200 ? 700 : 0; });
  EXPECT_THAT(fetching(), fails_with("run again to resume"));
  EXPECT_FALSE(exists(blob(kWeights)) || is_symlink(snapshot() / kWeights));
  behave();
  ranges_asked();
  expect_whole_model();
  EXPECT_THAT(ranges_asked(), ElementsAre("bytes=700-"));
}

TEST_F(Hub, CopesWithAServerThatIgnoresRanges) {
  tamper_with_weights([&](Reply& reply) {
    reply = {200, {}, hub.files[kWeights], reply.status == 200 ? 700 : std::string::npos};
  });
  expect_whole_model();
  EXPECT_THAT(ranges_asked(), ElementsAre("", "bytes=700-"));
}

TEST_F(Hub, StartsOverIfTheEarlierPartWasDamaged) {
  fetch(ModelFiles::kConfig);
  std::ofstream(blob(kWeights).string() + ".incomplete") << "damaged";
  expect_whole_model();
  EXPECT_THAT(ranges_asked(), ElementsAre("bytes=7-", ""));
}

TEST_F(Hub, RetriesABusyServerAndAStalledTransfer) {
  settings.stall_timeout = std::chrono::seconds(1);
  int tries = 0;
  tamper_with_weights([&](Reply& reply) {
    if (++tries == 1) reply = {429, {}, "an error page"};
    if (tries == 2) reply = {502, {}, "an error page"};
    reply.silent = tries == 3;
  });
  expect_whole_model();
  EXPECT_THAT(ranges_asked(), ElementsAre("", "", "", ""));
}

TEST_F(Hub, NeverPublishesWrongContents) {
  for (const std::string file : {"config.json", kWeights}) {
    hub.tamper = [&](const Request& request, Reply& reply) {
      if (request.path == "/contents/" + file) reply.body[1] ^= 1;
    };
    EXPECT_THAT(fetching(), fails_with("wrong hash"));
    EXPECT_FALSE(exists(blob(file)) || is_symlink(snapshot() / file));
  }
  tamper_with_weights([](Reply& reply) { reply.body += "more"; });
  EXPECT_THAT(fetching(), fails_with("more than the 100000 bytes"));
  tamper_with_weights([](Reply& reply) { reply.body = ""; });
  EXPECT_THAT(fetching(), fails_with("ended early"));
  behave();
  expect_whole_model();
}

// flock(2) sets open files against each other, so threads contend exactly as processes do.
TEST_F(Hub, SimultaneousStartsShareOneDownload) {
  tamper_with_weights([](Reply&) { std::this_thread::sleep_for(std::chrono::milliseconds(100)); });
  std::vector<std::future<fs::path>> starts(4);
  for (auto& start : starts) start = std::async(std::launch::async, [&] { return fetch(); });
  for (auto& start : starts) EXPECT_EQ(start.get(), snapshot());
  EXPECT_TRUE(cached() == hub.files);
  EXPECT_THAT(ranges_asked(), SizeIs(1));
}

TEST_F(Hub, TheTokenGoesToTheHubAlone) {
  settings.token = "hf_example";
  expect_whole_model();
  EXPECT_THAT(hub.front.take_requests(),
              Each(::testing::Field(&Request::authorization, "Bearer hf_example")));
  EXPECT_THAT(hub.storage.take_requests(),
              ElementsAre(::testing::Field(&Request::authorization, "")));
  EXPECT_THAT(log.str(), Not(HasSubstr("hf_example")));
}

TEST_F(Hub, WorksWithAMirrorThatNeitherRedirectsNorExplains) {
  hub.tamper = [&](const Request& request, Reply& reply) {
    const std::string file = fs::path(request.path).filename();
    reply = {404};
    if (!hub.files.contains(file)) return;
    reply = {200,
             {{"x-repo-commit", hub.commit}, {"etag", "W/\"" + hub.hash_of(file) + '"'}},
             hub.files[file]};
  };
  expect_whole_model();
}

TEST_F(Hub, NamesFromTheServerCannotLeaveTheCache) {
  settings.cache = cache.path() / "a/b/c";
  for (const char* header : {"X-Repo-Commit", "X-Linked-ETag"}) {
    hub.tamper = [&](const Request&, Reply& reply) {
      reply.headers[header] = "../../../" + std::string(31, 'a');
    };
    EXPECT_THAT(fetching(), fails_with("not from a Hugging Face hub"));
    EXPECT_TRUE(is_empty(cache.path()));
  }
  behave();
  hub.files.erase(kWeights);
  hub.files["model.safetensors.index.json"] = R"({"weight_map": {"a": "../../x.safetensors"}})";
  EXPECT_THAT(fetching(), refused_with("not the name of a .safetensors file in this folder"));
}

TEST_F(Hub, ARedirectCannotReadALocalFile) {
  const std::string local = "file://" + cache.write("local", "{}").string();
  answer_always({302, {{"Location", local}}});
  EXPECT_THAT(fetching(), fails_with("\"file\""));
}

TEST_F(Hub, ExplainsRefusalsAndLeavesNothingBehind) {
  const std::pair<Reply, const char*> cases[] = {
      {{401}, "neither a folder nor a model on the hub (HTTP 401)"},
      {{404}, "if it is private, set HF_TOKEN"},
      {{403}, "forbids access to config.json"},
      {{401, {{"X-Error-Code", "GatedRepo"}}}, "is gated"},
      {{403, {{"X-Error-Code", "GatedRepo"}}}, "accept its terms"},
      {{404, {{"X-Error-Code", "EntryNotFound"}}}, "has no config.json"},
  };
  for (const auto& [reply, message] : cases) {
    answer_always(reply);
    EXPECT_THAT(fetching(), refused_with(message));
    EXPECT_THAT(hub.front.take_requests(), SizeIs(1));
  }
  EXPECT_TRUE(is_empty(cache.path()));
}

TEST_F(Hub, RefusesAnUnusableModelBeforeItsWeights) {
  const auto tokenizer = hub.files.extract("tokenizer.json");
  EXPECT_THAT(fetching(), refused_with("has no tokenizer.json"));
  EXPECT_THAT(ranges_asked(), IsEmpty());
  hub.files[tokenizer.key()] = tokenizer.mapped();
  hub.files.erase(kWeights);
  EXPECT_THAT(fetching(), refused_with("does not read .bin or .gguf"));
  hub.commit = std::string(40, 'd');
  EXPECT_THAT(fetching(), refused_with("no longer has the cached commit"));
}

TEST_F(Hub, ExplainsAFullDisk) {
  hub.tamper = [](const Request& request, Reply& reply) {
    if (request.path.ends_with(kWeights)) reply.headers["X-Linked-Size"] = "1000000000000000000";
  };
  EXPECT_THAT(fetching(), fails_with("it needs 1000000000000 MB more"));
  EXPECT_THAT(ranges_asked(), IsEmpty());

  behave();
  const fs::path partial = blob(kWeights).string() + ".incomplete";
  remove(partial);
  fs::create_symlink("/dev/full", partial);
  EXPECT_THAT(fetching(), fails_with("No space left on device"));
  EXPECT_FALSE(exists(blob(kWeights)));
}

TEST_F(Hub, AMistypedPathIsNotTakenForAName) {
  for (const char* path : {"", "./model", "../model", "/no/such", "a/b/c", "model/", "~/model",
                           "a--b/c", "a..b", "my model"}) {
    EXPECT_THAT([&] { fetch_model(path, ModelFiles::kAll, settings); },
                refused_with("no such folder"));
  }
  EXPECT_THAT(hub.front.take_requests(), IsEmpty());
}

TEST_F(Hub, ALocalFolderIsItself) {
  EXPECT_EQ(locate_model(cache.path(), ModelFiles::kAll), cache.path());
  EXPECT_THAT([&] { locate_model(cache.write("model.gguf", ""), ModelFiles::kAll); },
              refused_with("is a file"));
}

/// Settings from an environment that holds only `variables`.
HubSettings settings_from(std::vector<std::string> variables) {
  std::vector<char*> entries;
  entries.reserve(variables.size() + 1);
  for (std::string& variable : variables) entries.push_back(variable.data());
  entries.push_back(nullptr);
  const std::unique_ptr<char*, void (*)(char**)> restore(std::exchange(environ, entries.data()),
                                                         [](char** saved) { environ = saved; });
  return HubSettings::from_environment();
}

TEST(HubSettings, TheMostSpecificVariablePlacesTheCache) {
  const TempDir home;
  std::vector<std::string> variables{"HOME=" + home.path().string()};
  const std::pair<const char*, const char*> steps[] = {
      {"HF_ENDPOINT=", ".cache/huggingface/hub"},
      {"XDG_CACHE_HOME=~/xdg", "xdg/huggingface/hub"},
      {"HF_HOME=~/hf", "hf/hub"},
      {"HF_HUB_CACHE=~/models", "models"},
  };
  for (const auto& [variable, cache] : steps) {
    variables.emplace_back(variable);
    EXPECT_EQ(settings_from(variables).cache, home.path() / cache);
  }
}

TEST(HubSettings, ReadsTheOtherVariables) {
  const TempDir home;
  const auto with = [&](const char* variable) {
    return settings_from({"HF_HOME=" + home.path().string(), variable});
  };
  home.write("token", "hf_example_file\r\n");
  EXPECT_EQ(with("HF_TOKEN=").token, "hf_example_file");
  EXPECT_EQ(with("HF_TOKEN=hf_example").token, "hf_example");
  EXPECT_EQ(with("HF_HUB_DISABLE_IMPLICIT_TOKEN=1").token, "");
  EXPECT_TRUE(with("HF_HUB_OFFLINE=True").offline);
  EXPECT_FALSE(with("HF_HUB_OFFLINE=0").offline);
  EXPECT_EQ(with("HF_ENDPOINT=").endpoint, "https://huggingface.co");
  EXPECT_EQ(with("HF_ENDPOINT=https://hub.example/hf/").endpoint, "https://hub.example/hf");
  EXPECT_EQ(with("SSL_CERT_FILE=a.pem").ca_file, "a.pem");
  EXPECT_EQ(with("CURL_CA_BUNDLE=b.pem").ca_file, "b.pem");
  EXPECT_EQ(with("HF_HUB_DOWNLOAD_TIMEOUT=300").stall_timeout.count(), 300);
  EXPECT_THAT([&] { with("HF_ENDPOINT=hub.example"); }, refused_with("HF_ENDPOINT", "https://"));
  EXPECT_THAT([&] { with("HF_HUB_DOWNLOAD_TIMEOUT=5m"); }, refused_with("seconds", "'5m'"));
}

}  // namespace
}  // namespace assay::testing
