// What a trial is seen to do outside its own processes, and what a candidate of `reduce` is kept from.
// Contacts with another machine are tested in tests/e2e/test_network.py, in a network of its own.
#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>

#include "base/descriptor.h"
#include "trials.h"

namespace crashbisect::inline model {
void PrintTo(const SideEffect& effect, std::ostream* out) {
  *out << name_of_value(effect.kind) << " " << effect.place;
}
}  // namespace crashbisect::inline model

namespace crashbisect::trial {
namespace {

Launch isolated(Launch request, const fs::path& cwd = {}) {
  request.isolated = true;
  request.protection = {.private_view = true, .lists_effects = true};
  request.cwd = cwd;
  return request;
}

// How the second job ends if it may do only what the first one did.
Observation as_candidate(const std::string& original, const std::string& candidate,
                         const fs::path& cwd = {}) {
  const std::string imports = "import os, shutil, socket, tempfile, time, uuid\n";
  const Observation first = observe(isolated(python_trial(imports + original), cwd));
  EXPECT_EQ(first.errors + first.reason, "");
  Launch request = isolated(python_trial(imports + candidate), cwd);
  request.protection.allowed_effects = first.effects;
  return observe(request);
}

struct OutsideServer {
  OutsideServer() {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof(address);
    EXPECT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    EXPECT_EQ(listen(listener.get(), 5), 0);
    getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
    port = std::to_string(ntohs(address.sin_port));
  }
  [[nodiscard]] bool was_called() const {
    return static_cast<bool>(Descriptor(accept(listener.get(), nullptr, nullptr)));
  }

  Descriptor listener{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  std::string port;
};

TEST(Isolation, ATrialReachesItsOwnServerButNotOneOutside) {
  const OutsideServer server;
  const Launch request = python_trial(
      "import socket\n"
      "print(socket.socket().connect_ex(('127.0.0.1', " +
      server.port +
      ")) == 0)\n"
      "own = socket.create_server(('127.0.0.1', 0))\n"
      "print(socket.socket().connect_ex(own.getsockname()) == 0)\n");
  EXPECT_EQ(observe(request).output, "True\nTrue\n");
  const Observation seen = observe(isolated(request));
  EXPECT_EQ(seen.output, "False\nTrue\n");
  EXPECT_THAT(seen.effects,
              ElementsAre(SideEffect{EffectKind::connect, "port " + server.port + " of this machine"}));
}

TEST(Isolation, WhatATrialWritesIsThrownAway) {
  const TempDir folder;
  write_file(folder.path() / "old", "old\n");
  write_file(folder.path() / "script", "original\n");
  Launch request = isolated(shell_trial("echo new >>old; cat old script; rm old; mkdir made"), folder.path());
  request.written_files = {{"script", "candidate\n"}};
  const Observation seen = observe(request);
  EXPECT_EQ(seen.output + seen.errors, "old\nnew\ncandidate\n");
  EXPECT_EQ(read_file(folder.path() / "old"), "old\n");
  EXPECT_EQ(read_file(folder.path() / "script"), "original\n");
  EXPECT_FALSE(fs::exists(folder.path() / "made"));
}

TEST(Isolation, ATrialsOwnFolderTakesWritesAndSharedMemoryIsPrivateToo) {
  const TempDir memory("/dev/shm");
  const Observation seen = observe(isolated(shell_trial("echo a >file; cp file " + memory.path().string() +
                                                        "; cat " + memory.path().string() + "/file")));
  EXPECT_EQ(seen.output + seen.errors, "a\n");
  EXPECT_TRUE(fs::is_empty(memory.path()));
}

TEST(Isolation, TheKernelsSettingsAreReadOnly) {
  // Opening the file changes nothing, even where it succeeds.
  const Observation seen =
      observe(isolated(python_trial("import os; os.open('/proc/sys/kernel/hostname', os.O_WRONLY)")));
  EXPECT_THAT(seen.errors, HasSubstr("Read-only file system"));
}

TEST(Isolation, ACrashIsStillTraced) {
  const Observation seen = observe(isolated(python_trial("import ctypes; ctypes.string_at(0)")));
  ASSERT_TRUE(seen.fault);
  EXPECT_THAT(seen.libraries, Contains(HasSubstr("_ctypes")));
}

TEST(SideEffects, NamesThatDifferFromRunToRunCountAsTheSamePlace) {
  for (const std::string job :
       {"open(tempfile.mkdtemp() + '/' + str(time.time_ns()), 'w')",
        "tempfile.NamedTemporaryFile(dir='.').close()", "os.mkdir(f'run-{time.time()}-0{uuid.uuid4().hex}')",
        "open(f'step_{os.getpid()}.ckpt', 'w')",
        "own = socket.create_server(('127.0.0.1', 0)); socket.create_connection(own.getsockname())"}) {
    const Observation seen = as_candidate(job, job);
    EXPECT_EQ(seen.ending, Ending::exited) << job << ": " << seen.reason;
  }
}

TEST(SideEffects, ACandidateIsStoppedAtWhatTheOriginalDidntDo) {
  const TempDir temporary;
  const std::string folder = fs::canonical(temporary.path());
  for (const char* name : {"run1/model", "run2/model"}) write_file(temporary.path() / name, "");
  const std::vector<std::array<std::string, 3>> cases{
      {"os.mkdir('scratch')", "os.mkdir('default')", "it writes " + folder + "/default"},
      {"tempfile.mkdtemp(dir='.')", "os.mkdir('default', 0o700)", "it writes " + folder + "/???????"},
      {"shutil.rmtree('run1')", "shutil.rmtree('run2')", "it deletes " + folder + "/run2/model"},
      {"open('run1/model', 'w')", "os.unlink('run1/model')", "it deletes " + folder + "/run1/model"},
      {"", "os.unlink('absent')", "it deletes " + folder + "/absent"},
      {"", "socket.socket().connect_ex(('127.0.0.1', 9))", "it connects to port 9 of this machine"}};
  for (const auto& [original, candidate, reason] : cases) {
    const Observation seen = as_candidate(original, candidate, folder);
    EXPECT_EQ(seen.refusal, RefusalKind::new_effect);
    EXPECT_EQ(seen.reason, reason + ", which the original job didn't");
  }
}

TEST(SideEffects, WithoutIsolationACandidateNeverReachesAnotherServer) {
  const OutsideServer server;
  Launch request =
      isolated(python_trial("import socket; socket.create_connection(('127.0.0.1', " + server.port + "))"));
  request.isolated = false;
  const std::vector<SideEffect> effects = observe(request).effects;
  EXPECT_TRUE(server.was_called());
  request.protection.allowed_effects = effects;
  EXPECT_EQ(observe(request).ending, Ending::exited);
  EXPECT_TRUE(server.was_called());
  request.protection.allowed_effects.emplace();
  EXPECT_EQ(observe(request).refusal, RefusalKind::new_effect);
  EXPECT_FALSE(server.was_called());
}

TEST(SideEffects, AServerOnThisMachineIsNoContact) {
  const OutsideServer server;
  Launch request =
      python_trial("import socket; socket.create_connection(('127.0.0.1', " + server.port + "))");
  request.protection.contacts = ContactRule::refuse;
  for (const bool trace : {true, false}) {
    request.trace = trace;
    const Observation seen = observe(request);
    EXPECT_EQ(seen.ending, Ending::exited);
    EXPECT_THAT(seen.effects, IsEmpty());
    EXPECT_TRUE(server.was_called());
  }
}

TEST(Confinement, TheLimitOfSecondsEndsATrial) {
  Launch request = command_trial({"sleep", "1000"});
  request.limits[seconds_limit] = "1";
  EXPECT_EQ(observe(request).signal, SIGALRM);
}

}  // namespace
}  // namespace crashbisect::trial
