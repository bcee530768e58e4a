#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>

#include "base/descriptor.h"
#include "trials.h"

namespace crashbisect::trial {
namespace {

Launch isolated(Launch request, const fs::path& cwd = {}) {
  request.isolated = true;
  request.cwd = cwd;
  return request;
}

TEST(Isolation, ATrialReachesItsOwnServerButNotOneOutside) {
  const Descriptor server(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof(address);
  ASSERT_EQ(bind(server.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(listen(server.get(), 5), 0);
  getsockname(server.get(), reinterpret_cast<sockaddr*>(&address), &size);
  const Launch request = python_trial(
      "import socket\n"
      "print(socket.socket().connect_ex(('127.0.0.1', " +
      std::to_string(ntohs(address.sin_port)) +
      ")) == 0)\n"
      "own = socket.create_server(('127.0.0.1', 0))\n"
      "print(socket.socket().connect_ex(own.getsockname()) == 0)\n");
  EXPECT_EQ(observe(request).output, "True\nTrue\n");
  EXPECT_EQ(observe(isolated(request)).output, "False\nTrue\n");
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

TEST(Isolation, ATrialsOwnFolderTakesWritesAndTheSystemsAreReadOnly) {
  const Observation seen =
      observe(isolated(python_trial("import os\n"
                                    "open('file', 'w').close()\n"
                                    "print([bool(os.statvfs(path).f_flag & os.ST_RDONLY) for path in ('.', "
                                    "'/', '/usr', '/proc/sys')])\n")));
  EXPECT_EQ(seen.output + seen.errors, "[False, True, True, True]\n");
}

TEST(Isolation, ACrashIsStillTraced) {
  const Observation seen = observe(isolated(python_trial("import ctypes; ctypes.string_at(0)")));
  ASSERT_TRUE(seen.fault);
  EXPECT_THAT(seen.libraries, Contains(HasSubstr("_ctypes")));
}

TEST(Confinement, TheLimitOfSecondsEndsATrial) {
  Launch request = command_trial({"sleep", "1000"});
  request.limits[seconds_limit] = "1";
  EXPECT_EQ(observe(request).signal, SIGALRM);
}

}  // namespace
}  // namespace crashbisect::trial
