#include "model/redactor.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "model/codec.h"
#include "model/job_sources.h"

namespace crashbisect::inline model {
namespace {

Redactor redactor_knowing(const std::string& password) {
  SecretMask secrets;
  secrets.learn({{"A_PASSWORD", password}});
  return Redactor(secrets);
}

// The gate has never heard of this struct.
struct StructOfNextYear {
  std::string text{};
  int number = 0;
  std::vector<std::string> options{};
  std::optional<std::map<std::string, std::vector<PythonFrame>>> nested{};
  STORED(text, number, options, nested)
};

TEST(Redactor, LearnsFromAndMasksNewFieldsWithNoChangeToIt) {
  StructOfNextYear value{"said planted-value", 7, {"--api-key", "planted-value"}};
  value.nested.emplace()["planted-value"] = {{.function = "planted-value"}};
  Redactor redactor;
  redactor.learn(value);
  const StructOfNextYear masked = redactor.redacted(value);
  EXPECT_EQ(masked.text, "said [secret:API_KEY]");
  EXPECT_EQ(masked.number, 7);
  EXPECT_THAT(masked.options, testing::ElementsAre("--api-key", "[secret:API_KEY]"));
  EXPECT_EQ(masked.nested.value().at("[secret:API_KEY]").at(0).function, "[secret:API_KEY]");
}

TEST(Redactor, KeepsIdentifiersThatEqualASecret) {
  for (const std::string word : {"widget", "1.11.0", "20240501", "a1b2c3d4e5f6", "finished"}) {
    const Point point{{AxisId(word), word}};
    const Summary summary{
        .state = RunState::finished,
        .axes = {{AxisId(word), {word}}},
        .cells = {{.point = point, .lock = word}},
        .signatures = {{.event = {.signature = word, .owner = word}}},
        .answer = Answer{.first_bad = point, .pins = {word + "<2"}, .commits = {{.id = word}}},
        .locks = {{word, {word, {{.name = word, .version = word, .hashes = {word}}}}}}};
    const Plan plan{.id = word + "-1", .recipe = {.repos = {{word, {}}}}, .earlier = {.run = word}};
    EXPECT_EQ(encode(redactor_knowing(word).redacted(summary)), encode(summary));
    EXPECT_EQ(encode(redactor_knowing(word).redacted(plan)), encode(plan));
    EXPECT_EQ(redactor_knowing(word).redacted(Point{{"env.A", word}}).at("env.A"), "[secret:A_PASSWORD]");
  }
}

TEST(Redactor, MasksAUrlWhereANameIsUsual) {
  const EnvironmentSpec spec{.pip = {"a @ https://me:planted@127.0.0.1/a.whl"}};
  EXPECT_EQ(Redactor().redacted(spec).pip.at(0), "a @ https://[secret:URL_PASSWORD]@127.0.0.1/a.whl");
}

TEST(Redactor, RestoresWhatARunNeedsAndLeavesTheValuesOfAxesMasked) {
  const Plan plan{.recipe = {.workload = {.command = {"job", "--api-key", "planted-one"}},
                             .bad = {{"env.MY_TOKEN", "planted-two"}}},
                  .settings = {.slurm = {.options = {"--export=ALL,HF_TOKEN=planted-three"}}}};
  const Redactor redactor = Redactor::for_plan(plan);
  Plan stored = redactor.redacted(plan);
  EXPECT_THAT(encode(stored), testing::Not(testing::HasSubstr("planted")));
  stored.recipe.about = stored.settings.reduce.files["a.py"] = "[secret:FORGOTTEN]";
  const Plan restored = redactor.restored(stored);
  EXPECT_EQ(restored.recipe.workload.command, plan.recipe.workload.command);
  EXPECT_EQ(restored.settings.slurm.options, plan.settings.slurm.options);
  EXPECT_EQ(restored.recipe.bad.at("env.MY_TOKEN"), "[secret:MY_TOKEN]");
  EXPECT_EQ(restored.recipe.about, "[secret:FORGOTTEN]");
}

TEST(Redactor, ASecretOfTheSourcesNeverStandsInForAnArgumentOfTheSameName) {
  const TempDir job;
  write_file(job.path() / "job.py", "OUR_API_KEY = 'planted-in-source'\n");
  const Plan plan{.recipe = {.workload = {.command = {"job.py", "--our-api-key", "planted-one",
                                                      "--our-api-key", "planted-two"},
                                          .cwd = job.path()}}};
  const Plan stored = Redactor::for_plan(plan).redacted(plan);
  const auto resume = [&] { return Redactor::for_plan(stored).restored(stored); };
  EXPECT_THAT(resume, testing::ThrowsMessage<UserError>(testing::HasSubstr("variable OUR_API_KEY ")));
  setenv("OUR_API_KEY", "planted-one", 1);
  EXPECT_THAT(resume, testing::ThrowsMessage<UserError>(testing::HasSubstr("variable OUR_API_KEY_2 ")));
  setenv("OUR_API_KEY_2", "planted-two", 1);
  EXPECT_EQ(resume().recipe.workload.command, plan.recipe.workload.command);
  unsetenv("OUR_API_KEY");
  unsetenv("OUR_API_KEY_2");
}

TEST(Redactor, EditsThatMaskAlikeHaveDifferentDigests) {
  const WorkloadEdit one{.files = {{"a.py", "password='planted-one'"}}};
  const WorkloadEdit two{.files = {{"a.py", "password='planted-two'"}}};
  ASSERT_EQ(Redactor().redacted(one), Redactor().redacted(two));
  EXPECT_NE(digest_of(one), digest_of(two));
  EXPECT_EQ(digest_of(digest_of(one)), digest_of(one));
  EXPECT_EQ(digest_of({}), WorkloadEdit{});
}

// Writes the files, and returns the names of those that are found as sources of `command`.
std::vector<std::string> sources_among(const std::map<std::string, std::string>& files,
                                       const std::vector<std::string>& command) {
  const TempDir job;
  for (const auto& [name, text] : files) write_file(job.path() / name, text + "\n#" + sha256(name));
  std::string found;
  for (const JobSource& source : read_job_sources({.workload = {.command = command, .cwd = job.path()}}))
    found += source.text;
  std::vector<std::string> names;
  for (const auto& [name, text] : files) {
    if (contains(found, sha256(name))) names.push_back(name);
  }
  return names;
}

TEST(JobSources, AreWhatTheCommandNamesAndWhatThatImportsOrNames) {
  EXPECT_THAT(sources_among({{".env", ""},
                             {"bin/near.py", ""},
                             {"bin/train.py", "import os, near\nfrom app.core import (\n  model,\n)"},
                             {"conf/db.yaml", ""},
                             {"flags", ""},
                             {"run.sh", "python bin/train.py"},
                             {"src/app/core/model.py", "from .. import keys\nopen('conf/db.yaml')"},
                             {"src/app/keys.py", "import app.core.model"},
                             {"src/app/unused.py", ""},
                             {"weights", std::string(1, '\0')}},
                            {"sh", "-c", "sh run.sh --from=flags weights missing /dev/zero"}),
              testing::ElementsAre(".env", "bin/near.py", "bin/train.py", "conf/db.yaml", "flags", "run.sh",
                                   "src/app/core/model.py", "src/app/keys.py"));
}

TEST(JobSources, AreFoundFromAModuleAndFromTests) {
  const std::map<std::string, std::string> files{
      {"app/__main__.py", ""}, {"conftest.py", ""}, {"keys.py", ""}, {"tests/test_a.py", "import keys"}};
  EXPECT_THAT(sources_among(files, {"python", "-m", "app"}), testing::ElementsAre("app/__main__.py"));
  EXPECT_THAT(sources_among(files, {"pytest"}),
              testing::ElementsAre("conftest.py", "keys.py", "tests/test_a.py"));
}

}  // namespace
}  // namespace crashbisect::inline model
