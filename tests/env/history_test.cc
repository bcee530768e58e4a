#include "env/history.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/files.h"
#include "base/interrupt.h"
#include "base/process.h"
#include "base/text.h"
#include "env/cache/tree.h"
#include "sample_repository.h"

// libgit2 1.5 leaks in two places of its own: whenever one of its regular expressions doesn't match, and when
// a merge base lies beyond a shallow clone. Only those are excused, so a handle that we fail to free still
// shows. NOLINTBEGIN(readability-identifier-naming)
extern "C" const char* __lsan_default_suppressions() { return "leak:libpcre2-8\n"; }
extern "C" [[gnu::weak]] void __lsan_disable();
extern "C" [[gnu::weak]] void __lsan_enable();
// NOLINTEND(readability-identifier-naming)

namespace crashbisect::env {
namespace {

using Subjects = std::vector<std::string>;

// A port on this machine that is ours, and that never answers.
struct SilentPort {
  SilentPort() {
    unsetenv("http_proxy");
    unsetenv("HTTP_PROXY");
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address;
    EXPECT_EQ(bind(socket.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
    host = "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
  }
  Descriptor socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string host;
};

Subjects subjects_of(const std::vector<Commit>& commits) {
  Subjects subjects;
  for (const Commit& commit : commits) subjects.push_back(commit.subject);
  return subjects;
}

template <typename Failure>
auto fails_saying(const std::string& text) {
  return testing::ThrowsMessage<Failure>(testing::HasSubstr(text));
}

class History : public testing::Test {
 protected:
  // base - a - b - merge - c, where the merge brings x and y, which fork at a.
  void make_merge() const {
    repo.commit("base");
    repo.git({"tag", "v1.0"});
    repo.commit("a");
    repo.git({"checkout", "-q", "-b", "side"});
    repo.commit("x");
    repo.commit("y");
    repo.git({"checkout", "-q", "main"});
    repo.commit("b");
    repo.git({"merge", "-q", "--no-ff", "-m", "merge", "side"});
    repo.commit("c");
    repo.git({"tag", "-a", "-m", "release", "v1.1"});
  }

  TempDir scratch{fs::temp_directory_path(), "crashbisect é "};
  std::string cache = scratch.path() / "cache";
  SampleRepository repo{scratch.path() / "project"};
  Repository local{.location = repo.path};
  Repository remote{.location = "file://" + repo.path.string()};
};

TEST_F(History, ListsEveryCommitBetweenButSearchesFirstParents) {
  make_merge();
  const Subjects between = subjects_of(commits_between(local, "v1.0", "v1.1", cache));
  EXPECT_THAT(between, testing::UnorderedElementsAre("a", "b", "x", "y", "merge", "c"));
  EXPECT_EQ(between.front() + between.back(), "ac");
  EXPECT_EQ(subjects_of(commit_line(local, "v1.0", "v1.1", cache)),
            (Subjects{"base", "a", "b", "merge", "c"}));
  EXPECT_EQ(subjects_of(merged_line(local, "main~1", cache)), (Subjects{"a", "x", "y", "merge"}));
  EXPECT_THAT(merged_line(local, "main", cache), testing::IsEmpty());
}

TEST_F(History, ALineStartsAtTheForkOfAReleaseBranch) {
  make_merge();
  repo.git({"checkout", "-q", "-b", "fixes", "v1.0"});
  repo.commit("backport");
  EXPECT_EQ(commit_line(local, "fixes", "v1.1", cache).front().subject, "base");
}

TEST_F(History, ALineGoesThroughTheSideThatHoldsItsStart) {
  make_merge();
  const std::vector<Commit> line = commit_line(local, "side~1", "v1.1", cache);
  ASSERT_EQ(subjects_of(line), (Subjects{"x", "y", "merge", "c"}));
  EXPECT_EQ(subjects_of(merged_line(local, line[2].id, cache, line[1].id)), (Subjects{"a", "b", "merge"}));
}

TEST_F(History, FindsAReleaseUnderTheUsualTags) {
  for (const char* tag : {"v1.0", "1.1.0", "My_Lib-v1.2", "v1.2", "rel_1_3", "v1.4rc1", "odd@1.5@final"}) {
    repo.commit(tag);
    repo.git({"tag", tag});
  }
  const auto tag_of = [&](const std::string& version) {
    return commit_of_release(local, "my-lib", version, cache).subject;
  };
  EXPECT_EQ(tag_of("1.0.0"), "v1.0");
  EXPECT_EQ(tag_of("1.1+cu121"), "1.1.0");
  EXPECT_EQ(tag_of("1.2"), "My_Lib-v1.2");
  EXPECT_EQ(tag_of("1.3"), "rel_1_3");
  EXPECT_THAT([&] { tag_of("1.4"); }, fails_saying<UserError>("no tag for my-lib 1.4"));
  EXPECT_THAT([&] { tag_of("1.5"); }, fails_saying<UserError>("set tag: \"odd@{version}@final\""));
  local.tag = "odd@{version}@final";
  EXPECT_EQ(tag_of("1.5"), "odd@1.5@final");
  EXPECT_EQ(commit_of_revision(local, "v1.0", cache).date, "2024-03-01");
}

TEST_F(History, SaysWhatIsWrongWithARepository) {
  make_merge();
  repo.git({"clone", "-q", "--depth=2", "--no-single-branch", remote.location, "../shallow"});
  repo.git({"checkout", "-q", "--orphan", "stranger"});
  repo.commit("alone");
  EXPECT_THAT([&] { commit_of_revision(local, "v1.00", cache); },
              fails_saying<UserError>("did you mean 'v1.0'"));
  EXPECT_THAT([&] { commit_line(local, "stranger", "main", cache); },
              fails_saying<UserError>("share no history"));
  EXPECT_THAT([&] { commit_of_revision({.location = scratch.path() / "none"}, "main", cache); },
              fails_saying<UserError>("can't be opened as a git repository"));
  if (__lsan_disable) __lsan_disable();
  EXPECT_THAT([&] { commit_line({.location = scratch.path() / "shallow"}, "side", "main", cache); },
              fails_saying<UserError>("git fetch --unshallow"));
  EXPECT_THAT([&] { commits_between({.location = scratch.path() / "shallow"}, "side", "main", cache); },
              fails_saying<UserError>("git fetch --unshallow"));
  if (__lsan_enable) __lsan_enable();
}

TEST_F(History, AMirrorIsFetchedOnlyForWhatItLacksOrWhatMoves) {
  make_merge();
  EXPECT_EQ(commit_of_release(remote, "p", "1.1", cache).subject, "c");
  repo.commit("d");
  repo.git({"tag", "v1.2"});
  EXPECT_EQ(commit_of_release(remote, "p", "1.2", cache).subject, "d");
  repo.commit("e");
  EXPECT_EQ(commit_of_revision(remote, "HEAD", cache).subject, "e");
  remove_tree(repo.path);
  EXPECT_EQ(subjects_of(commits_between(remote, "v1.1", "v1.2", cache)), Subjects{"d"});
}

TEST_F(History, AMirrorSurvivesAKilledFetch) {
  repo.commit("first");
  commit_of_revision(remote, "main", cache);
  write_file(fs::directory_iterator(fs::path(cache) / "repositories")->path() / "refs/heads/main.lock", "");
  repo.commit("second");
  EXPECT_EQ(commit_of_revision(remote, "main", cache).subject, "second");
}

TEST_F(History, AServerThatIsDownIsAnErrorWithoutThePassword) {
  const SilentPort port;
  EXPECT_THAT(
      [&] { commit_of_revision({.location = "http://me:hunter2222@" + port.host + "/r"}, "main", cache); },
      testing::ThrowsMessage<Error>(testing::AllOf(testing::HasSubstr("cannot fetch"),
                                                   testing::Not(testing::HasSubstr("hunter2222")))));
}

TEST_F(History, AServerThatNeverAnswersCanBeInterrupted) {
  const SilentPort port;
  ASSERT_EQ(listen(port.socket.get(), 1), 0);
  fcntl(port.socket.get(), F_SETFL, O_NONBLOCK);
  Descriptor client;
  const AbandonScope once_connected([&] {
    if (!client) client = Descriptor(accept(port.socket.get(), nullptr, nullptr));
    return static_cast<bool>(client);
  });
  EXPECT_THROW(commit_of_revision({.location = "http://" + port.host + "/r"}, "main", cache), Interrupted);
}

TEST_F(History, WalksTenThousandCommits) {
  std::string stream;
  for (int nth = 0; nth <= 10'000; ++nth) {
    stream += "commit refs/heads/main\ncommitter t <t@example.invalid> " +
              std::to_string(1'600'000'000 + nth) + " +0000\ndata <<END\n" + std::to_string(nth) + "\nEND\n";
  }
  repo.git({"fast-import", "--quiet"}, stream);
  const std::vector<Commit> line = commit_line(local, "main~10000", "main", cache);
  ASSERT_EQ(line.size(), 10'001);
  EXPECT_EQ(line[1234].subject, "1234");
  EXPECT_EQ(commits_between(local, line[0].id, "main", cache).size(), 10'000);
}

TEST_F(History, DescribesACheckoutByItsTrackedFiles) {
  EXPECT_EQ(describe_checkout(repo.path), std::nullopt);
  const std::string id = repo.commit("first", {{"sub/a", "1"}});
  write_file(repo.path / "output", "");
  EXPECT_EQ(describe_checkout(repo.path / "sub").value().commit, id);
  EXPECT_FALSE(describe_checkout(repo.path).value().dirty);
  write_file(repo.path / "sub/a", "22");
  EXPECT_TRUE(describe_checkout(repo.path).value().dirty);
}

// The "wheel" of these builds is whatever `script` prints, and each build adds a dot to a file.
class CommitBuilds : public History {
 protected:
  std::variant<LockEntry, Unbuildable> build(Repository repository, const std::string& commit,
                                             const std::string& script = "cat a") {
    repository.build = {"sh", "-ec",
                        "printf . >> \"$0\"; (" + script + ") > \"$1/my_lib-$PBR_VERSION-py3-none-any.whl\"",
                        scratch.path() / "builds", "{out}"};
    return build_commit_wheel(repository, "my-lib", commit, {.sources = {.no_index = true}}, options);
  }
  static std::string printed(const std::variant<LockEntry, Unbuildable>& built) {
    const auto* entry = std::get_if<LockEntry>(&built);
    return entry ? read_file(entry->source) : "unbuildable: " + std::get<Unbuildable>(built).reason;
  }
  [[nodiscard]] size_t builds() const { return read_file(scratch.path() / "builds").size(); }

  InstallerOptions options{.cache = cache, .tools = default_tools_folder()};
};

TEST_F(CommitBuilds, AreCachedByTreeAndCommand) {
  const std::string first = repo.commit("first", {{"a", "1"}});
  repo.commit("second", {{"a", "2"}});
  const std::string revert = repo.commit("revert", {{"a", "1"}});
  EXPECT_EQ(printed(build(local, first)), "1");
  const LockEntry again = std::get<LockEntry>(build(local, "main"));
  EXPECT_EQ(builds(), 1);
  EXPECT_EQ(again.kind, EntryKind::commit);
  EXPECT_EQ(again.build, revert);
  EXPECT_EQ(printed(build(local, "main~1")), "2");
  EXPECT_EQ(printed(build(local, first, "cat a a")), "11");
}

TEST_F(CommitBuilds, SeeTheCommitAndLeaveTheCheckoutAlone) {
  write_file(repo.path / "bin/tool", "#!/bin/sh\ncat link\n");
  fs::permissions(repo.path / "bin/tool", fs::perms::owner_exec, fs::perm_options::add);
  fs::create_symlink("a", repo.path / "link");
  repo.commit("first", {{"a", "committed"}});
  write_file(repo.path / "a", "edited");
  const std::string before = tree_stamp(repo.path);
  EXPECT_EQ(printed(build(local, "HEAD", "test ! -e .git; test -L link; touch made; bin/tool")), "committed");
  EXPECT_TRUE(describe_checkout(repo.path).value().dirty);
  EXPECT_EQ(tree_stamp(repo.path), before);
}

TEST_F(CommitBuilds, GetAVersionFromTheReleaseBefore) {
  repo.commit("first", {{"a", "1"}});
  repo.git({"tag", "v1.2"});
  repo.commit("second", {{"a", "2"}});
  const std::string id = repo.commit("third", {{"a", "3"}});
  EXPECT_EQ(printed(build(local, "v1.2", "echo $SETUPTOOLS_SCM_PRETEND_VERSION")), "1.2\n");
  EXPECT_EQ(std::get<LockEntry>(build(local, id)).version, "1.2.post2+g" + id.substr(0, 7));
}

TEST_F(CommitBuilds, RunInTheFolderThatWasNamed) {
  repo.commit("first", {{"a", "top"}});
  repo.commit("second", {{"python/a", "inner"}});
  EXPECT_EQ(printed(build({.location = repo.path / "python"}, "main", "cat a ../a")), "innertop");
  EXPECT_THAT(printed(build({.location = repo.path / "python"}, "main~1")),
              testing::HasSubstr("has no python"));
}

TEST_F(CommitBuilds, HaveEachSubmoduleAtItsOwnCommit) {
  const SampleRepository inner(scratch.path() / "inner");
  const SampleRepository library(scratch.path() / "library");
  inner.commit("inner", {{"i", "deep "}});
  library.git({"submodule", "-q", "add", "../inner", "inner"});
  library.commit("old", {{"l", "old"}});
  repo.git({"submodule", "-q", "add", "../library", "third party/lib"});
  repo.commit("first");
  library.commit("new", {{"l", "new"}});
  const std::string script = "cd third*/lib; cat inner/i l";
  EXPECT_EQ(printed(build(remote, "main", script)), "deep old");

  repo.git({"submodule", "-q", "update", "--init", "--recursive"});
  remove_tree(library.path);
  remove_tree(inner.path);
  EXPECT_EQ(printed(build(local, "main", script + " l")), "deep oldold");
  repo.git({"update-index", "--cacheinfo", "160000," + std::string(40, '1') + ",third party/lib"});
  repo.git({"commit", "-q", "-m", "lost"});
  EXPECT_THAT(printed(build(local, "main")),
              testing::HasSubstr("the submodule third party/lib is at 111111111111"));
}

TEST_F(CommitBuilds, TellABrokenCommitFromABrokenMachine) {
  repo.commit("first", {{"a", "1"}});
  EXPECT_THAT(
      printed(build(local, "main", "echo 'a.c:1: error: expected ;' >&2; exit 2")),
      testing::AllOf(testing::StartsWith("unbuildable: building my-lib at"), testing::HasSubstr("a.c:1")));
  const std::string full_disk = "cat a > " + shell_quote((scratch.path() / "disk").string()) + "; cat a";
  fs::create_symlink("/dev/full", scratch.path() / "disk");
  EXPECT_THAT([&] { build(local, "main", "export LC_ALL=C; " + full_disk); },
              fails_saying<Error>("No space left"));
  fs::remove(scratch.path() / "disk");
  EXPECT_EQ(printed(build(local, "main", "export LC_ALL=C; " + full_disk)), "1");

  local.build = {"true"};
  EXPECT_THAT(printed(build_commit_wheel(local, "my-lib", "main", {}, options)),
              testing::HasSubstr("left 0 wheels"));
  local.build = {"./build.sh"};
  EXPECT_THAT(printed(build_commit_wheel(local, "my-lib", "main", {}, options)),
              testing::HasSubstr("has no ./build.sh"));
}

TEST_F(CommitBuilds, AreStandardOnesByDefaultAndNeverBlameACommitForTheIndex) {
  const std::string system = "[build-system]\nbuild-backend = 'backend'\nbackend-path = ['.']\nrequires = ";
  repo.commit("builds", {{"pyproject.toml", system + "[]\n"}, {"backend.py", R"(import zipfile
def build_wheel(out, *_, **__):
    with zipfile.ZipFile(out + "/my_lib-3-py3-none-any.whl", "w") as wheel:
        wheel.writestr("my_lib-3.dist-info/METADATA", "Metadata-Version: 2.1\nName: my-lib\nVersion: 3\n")
    return "my_lib-3-py3-none-any.whl"
)"}});
  repo.commit("needs a tool", {{"pyproject.toml", system + "['some-tool']\n"}});
  repo.commit("broken", {{"pyproject.toml", system + "[]\n"}, {"backend.py", "syntax error"}});
  const SilentPort port;
  setenv("UV_HTTP_RETRIES", "0", 1);
  const EnvironmentSpec spec{.as_of = "2024-01-01", .sources = {.index = "http://" + port.host + "/simple"}};
  const auto standard = [&](const std::string& commit) {
    return build_commit_wheel(local, "my-lib", commit, spec, options);
  };
  EXPECT_EQ(std::get<LockEntry>(standard("main~2")).version, "3");
  EXPECT_THAT([&] { standard("main~1"); }, fails_saying<Error>("no fault of the commit"));
  EXPECT_THAT(printed(standard("main")), testing::HasSubstr("SyntaxError"));
  unsetenv("UV_HTTP_RETRIES");
}

}  // namespace
}  // namespace crashbisect::env
