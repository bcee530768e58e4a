#include <sys/stat.h>

#include <csignal>

#include "base/process.h"
#include "trials.h"

namespace crashbisect::trial {
namespace {

// Every path below the folder, with its type, mode, time and content.
std::map<std::string, std::string> state_of(const fs::path& folder) {
  std::map<std::string, std::string> state;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    struct stat status {};
    lstat(entry.path().c_str(), &status);
    state[entry.path()] = std::to_string(status.st_mode) + " " + std::to_string(status.st_mtim.tv_nsec) +
                          " " + std::to_string(status.st_ctim.tv_nsec) + " " +
                          (S_ISREG(status.st_mode) ? read_file(entry.path()) : "");
  }
  return state;
}

enum class Way { traced, untraced, without_library };

class PrivateView : public ::testing::TestWithParam<Way> {
 protected:
  [[nodiscard]] Launch in_view(Launch request) const {
    request.cwd = folder();
    request.protection.private_view = true;
    request.trace = GetParam() != Way::untraced;
    if (GetParam() == Way::without_library)
      request.argv.insert(request.argv.begin(), {"env", "-u", "LD_PRELOAD"});
    return request;
  }

  // Fails the test if the trial changes the real folder.
  Observation run(const Launch& request) {
    const auto before = state_of(folder());
    Observation seen = observe(request, *executor_);
    EXPECT_EQ(state_of(folder()), before);
    return seen;
  }

  std::string printed_by(const Launch& request) {
    const Observation seen = run(in_view(request));
    return seen.output + seen.errors + seen.reason;
  }

  [[nodiscard]] fs::path folder() const { return fs::canonical(folder_.path()); }

  const TempDir folder_;
  const std::unique_ptr<Executor> executor_ = local_executor();
};

INSTANTIATE_TEST_SUITE_P(Each, PrivateView,
                         ::testing::Values(Way::traced, Way::untraced, Way::without_library));

TEST_P(PrivateView, AListingFollowsChangesAndKeepsItsPositions) {
  for (int number = 0; number < 3000; ++number) write_file(folder() / "many" / std::to_string(number), "");
  write_file(folder() / "few/old", "");
  EXPECT_EQ(printed_by(python_trial(R"(
import ctypes, os
libc = ctypes.CDLL(None)
libc.opendir.restype = libc.readdir.restype = libc.telldir.restype = ctypes.c_void_p
many = ctypes.c_void_p(libc.opendir(b'many'))
rest = lambda: [ctypes.string_at(entry + 19) for entry in iter(lambda: libc.readdir(many), None)]
libc.readdir(many)
second = ctypes.c_void_p(libc.telldir(many))
names = rest()
libc.seekdir(many, second)
print(len(names), names == rest(), libc.rewinddir(many) and 0, len(rest()), libc.closedir(many))
few = os.scandir('few')
os.rename('few/old', 'few/new')
print([entry.name for entry in few]))")),
            "3001 True 0 3002 0\n['new']\n");
}

TEST_P(PrivateView, RandomCallsGiveTheResultsOfARealFolder) {
  const int seeds = static_cast<int>(parse_integer(variable("FILE_CALL_SEEDS").value_or("12")).value());
  for (int seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE(seed);
    Launch request = python_trial(read_file(TESTS_DIR "/trial/programs/random_file_calls.py"));
    request.cwd = folder();
    request.argv.insert(request.argv.end(), {"make", std::to_string(seed)});
    ASSERT_EQ(observe(request, *executor_).errors, "");
    request.argv.end()[-2] = "change";
    const std::string in_the_view = printed_by(request);
    const Observation real = observe(request, *executor_);
    ASSERT_EQ(real.errors, "");
    ASSERT_EQ(in_the_view, real.output);
    for (const auto& entry : fs::directory_iterator(folder())) remove_tree(entry);
  }
}

TEST_P(PrivateView, EachTrialStartsFromTheSameFiles) {
  write_file(folder() / "log", "old\n");
  for (int trial = 0; trial < 2; ++trial)
    EXPECT_EQ(printed_by(shell_trial("echo new >>log; mkdir lock && cat log && ls")),
              "old\nnew\nlock\nlog\n");
}

TEST_P(PrivateView, TheUsualToolsWork) {
  for (const char* name : {"a/b/c/d/e/f/g/1", "a/b/c/d/e/f/2", "a/b/3", "a/4"})
    write_file(folder() / name, name);
  EXPECT_EQ(printed_by(shell_trial(
                "cp -a a copy && mv a moved && tar cf t.tar moved && rm -r moved && sed -i s/a/A/ copy/4 && "
                "ln -s copy/4 link && touch copy/b/3 && cat link && echo && find . -type f | sort && "
                "tar tf t.tar | wc -l")),
            "A/4\n./copy/4\n./copy/b/3\n./copy/b/c/d/e/f/2\n./copy/b/c/d/e/f/g/1\n./t.tar\n11\n");
}

TEST_P(PrivateView, AFolderCanBeEmptiedWhileItIsListed) {
  for (int number = 0; number < 3000; ++number)
    write_file(folder() / "many" / ("old-" + std::to_string(number)), "");
  EXPECT_EQ(
      printed_by(python_trial("import os\n"
                              "for number in range(2000): open(f'many/new-{number}', 'w').close()\n"
                              "names = [os.unlink(entry) or entry.name for entry in os.scandir('many')]\n"
                              "print(len(names), len(set(names)), os.listdir('many'))\n")),
      "5000 5000 []\n");
}

TEST_P(PrivateView, SqliteMappedFilesAndLocksWork) {
  Launch make = python_trial(
      "import sqlite3; sqlite3.connect('db').executescript('pragma journal_mode=wal; create table t(x); "
      "insert into t values(1)')");
  make.cwd = folder();
  ASSERT_EQ(observe(make).errors, "");
  write_file(folder() / "array", "abcd");
  EXPECT_EQ(
      printed_by(python_trial("import fcntl, mmap, os, sqlite3\n"
                              "with sqlite3.connect('db') as db: db.execute('insert into t values(2)')\n"
                              "print(sqlite3.connect('db').execute('select sum(x) from t').fetchone())\n"
                              "file = open('array', 'r+b'); mmap.mmap(file.fileno(), 0)[:2] = b'XY'\n"
                              "print(open('array').read()); fcntl.flock(file, fcntl.LOCK_EX)\n"
                              "print(os.system('flock -n array true') != 0)\n")),
      "(3,)\nXYcd\nTrue\n");
}

TEST_P(PrivateView, ASystemCallThatBypassesTheCLibraryIsCoveredToo) {
  write_file(folder() / "precious", "old");
  EXPECT_EQ(
      printed_by(python_trial(
          "import ctypes, os, platform\n"
          "openat = {'x86_64': 257, 'aarch64': 56}[platform.machine()]\n"
          "os.write(ctypes.CDLL(None).syscall(openat, -100, b'precious', os.O_WRONLY | os.O_TRUNC), b'new')\n"
          "file = open('precious'); open(f'/proc/self/fd/{file.fileno()}', 'a').write('er')\n"
          "print(file.read())\n")),
      "newer\n");
}

TEST_P(PrivateView, AFileThatIsOpenForReadingCantBeChangedThroughProc) {
  write_file(folder() / "precious", "old");
  EXPECT_EQ(printed_by(shell_trial(
                "exec 3<precious; echo new >/dev/fd/3; echo more >>/proc/self/cwd/precious; cat precious")),
            "new\nmore\n");
}

TEST_P(PrivateView, UnnamedFilesAndSocketsWork) {
  EXPECT_EQ(printed_by(python_trial(
                "import os, tempfile\n"
                "from multiprocessing.connection import Listener, Client\n"
                "unnamed = tempfile.TemporaryFile(dir='.'); unnamed.write(b'x'); print(os.listdir())\n"
                "with Listener('socket') as server:\n"
                "    Client(server.address).send(7); print(server.accept().recv(), os.listdir())\n")),
            "[]\n7 ['socket']\n");
}

TEST_P(PrivateView, AModuleThatTheJobWritesCanBeImported) {
  write_file(folder() / "first.py", "");
  fs::last_write_time(folder(), fs::file_time_type::clock::now() - std::chrono::hours(1));
  EXPECT_EQ(printed_by(python_trial("import sys; sys.path.insert(0, '.'); import first\n"
                                    "open('second.py', 'w').write('print(2)'); import second")),
            "2\n");
}

TEST_P(PrivateView, SharedMemoryIsTheMachines) {
  const TempDir memory("/dev/shm");
  EXPECT_EQ(
      printed_by(shell_trial("echo shared >" + (memory.path() / "file").string() + "; echo gone >/dev/null")),
      "");
  EXPECT_EQ(read_file(memory.path() / "file"), "shared\n");
}

TEST_P(PrivateView, AProjectInSharedMemoryIsStillPrivate) {
  const TempDir project("/dev/shm");
  write_file(project.path() / "file", "old");
  Launch request = in_view(shell_trial("rm file && echo new >other && ls"));
  request.cwd = project.path();
  EXPECT_EQ(run(request).output, "other\n");
  EXPECT_THAT(state_of(project.path()), ElementsAre(::testing::Pair(EndsWith("/file"), EndsWith("old"))));
}

TEST_P(PrivateView, TheResetSharesTheJobsView) {
  write_file(folder() / "checkpoint", "precious");
  Launch request = in_view(shell_trial("ls"));
  request.reset = {"mv", "checkpoint", "fresh"};
  EXPECT_EQ(run(request).output, "fresh\n");
}

TEST_P(PrivateView, KeptWritesLastFromTrialToTrialInOurFolder) {
  const TempDir scratch;
  write_file(folder() / "cache/old", "old\n");
  Launch request =
      in_view(shell_trial("mkdir -p new/cache; echo x >>new/cache/a; echo y >>cache/old; echo z >tmp; mv tmp "
                          "cache/$(wc -l <new/cache/a);"
                          "echo w >>new/other; cat new/cache/a cache/old new/other; ls cache new"));
  request.protection.scratch = scratch.path();
  request.protection.kept_paths = {folder() / "cache", folder() / "new/cache/"};
  EXPECT_EQ(run(request).output, "x\nold\ny\nw\ncache:\n1\nold\n\nnew:\ncache\nother\n");
  EXPECT_EQ(run(request).output, "x\nx\nold\ny\ny\nw\ncache:\n1\n2\nold\n\nnew:\ncache\nother\n");
}

TEST_P(PrivateView, BytecodeIsCompiledOnceForEachPoint) {
  const TempDir scratch;
  write_file(folder() / "model.py", "");
  Launch request =
      in_view(python_trial("import sys; sys.path.insert(0, '.'); sys.dont_write_bytecode = False\n"
                           "sys.addaudithook(lambda event, what: event == 'compile' and 'model' in what[1] "
                           "and print('compiled'))\n"
                           "import model"));
  request.protection.scratch = scratch.path();
  request.protection.bytecode = scratch.path() / "one";
  EXPECT_EQ(run(request).output, "compiled\n");
  EXPECT_EQ(run(request).output, "");
  request.protection.bytecode = scratch.path() / "another";
  EXPECT_EQ(run(request).output, "compiled\n");
}

TEST_P(PrivateView, ATrialThatWritesWithoutEndIsStoppedAtTheLimit) {
  for (const std::string open : {"open('big', 'wb')", "tempfile.TemporaryFile()"}) {
    Launch request = in_view(python_trial("import tempfile, time\nfile = " + open +
                                          "\nwhile True: file.write(bytes(1 << 20)); time.sleep(0.01)"));
    request.protection.write_limit = 4 << 20;
    const Observation seen = run(request);
    EXPECT_EQ(seen.refusal, RefusalKind::write_limit);
    if (open.starts_with("open")) {
      EXPECT_THAT(seen.reason, EndsWith("its largest file is " + (folder() / "big").string()));
    }
  }
}

TEST_P(PrivateView, ALargeFileIsCopiedOnlyIfItsDataIsChanged) {
  write_file(folder() / "checkpoint", std::string(2 << 20, 'x'));
  Launch request = in_view(shell_trial("mv checkpoint old && wc -c <old && echo new >old && rm old"));
  request.protection.write_limit = 1 << 20;
  EXPECT_EQ(run(request).output, "2097152\n");
  request.argv.back() = "echo more >>checkpoint";
  EXPECT_THAT(run(request).reason, EndsWith("its largest file is " + (folder() / "checkpoint").string()));
}

TEST_P(PrivateView, WhatCantBeKeptPrivateStopsTheTrialAndIsNamed) {
  ASSERT_EQ(mkfifo((folder() / "pipe").c_str(), 0600), 0);
  for (const std::string code : {"open('pipe', 'w')", "import os; os.chroot('pipe')"}) {
    const Observation seen = run(in_view(python_trial(code)));
    EXPECT_EQ(seen.ending, Ending::unsupported);
    EXPECT_EQ(seen.refusal, RefusalKind::not_private);
    EXPECT_THAT(seen.reason, HasSubstr((folder() / "pipe").string()));
  }
}

TEST_P(PrivateView, ANewFolderCanBeEnteredAndATracedJobCanRunANewProgram) {
  const std::string output =
      printed_by(shell_trial("mkdir new && cd new && /bin/pwd && cp /bin/sh shell && printf '#!%s\\necho $0 "
                             "$1' $PWD/shell >script && chmod +x script && "
                             "./script word && cd .. && ls"));
  if (GetParam() == Way::untraced) {
    EXPECT_THAT(output, HasSubstr("the job calls execve on " + (folder() / "new/script").string()));
  } else {
    EXPECT_EQ(output, (folder() / "new").string() + "\n./script word\nnew\n");
  }
}

TEST_P(PrivateView, ACrashInALibraryThatTheJobWroteHasTheJobsOwnPath) {
  const Observation seen =
      run(in_view(python_trial("import _ctypes, shutil, sys; shutil.copy(_ctypes.__file__, '.')\n"
                               "del sys.modules['_ctypes']; sys.path.insert(0, '.')\n"
                               "import ctypes; ctypes.string_at(0)")));
  EXPECT_EQ(seen.signal, SIGSEGV);
  if (GetParam() == Way::untraced) return;
  EXPECT_THAT(seen.libraries, Contains(StartsWith((folder() / "_ctypes").string())));
  EXPECT_THAT(seen.threads.at(0).native_frames,
              Contains(::testing::Field(&NativeFrame::module, StartsWith((folder() / "_ctypes").string()))));
}

TEST_P(PrivateView, ThreadsAndSignalsDontDisturbCalls) {
  if (GetParam() == Way::untraced)
    GTEST_SKIP() << "there, a signal can interrupt a call, as on a network's file system";
  EXPECT_EQ(
      printed_by(python_trial(
          "import os, signal, threading\n"
          "signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)\n"
          "def work(name):\n"
          "    for _ in range(200):\n"
          "        os.mkdir(name); open(name + '/a', 'w').close(); os.rename(name + '/a', name + '/b')\n"
          "        assert os.listdir(name) == ['b']; os.unlink(name + '/b'); os.rmdir(name)\n"
          "threads = [threading.Thread(target=work, args=(name,)) for name in 'abc']\n"
          "[thread.start() for thread in threads]; work('d'); [thread.join() for thread in threads]\n"
          "signal.setitimer(signal.ITIMER_REAL, 0); print(os.listdir())")),
      "[]\n");
}

TEST_P(PrivateView, ATrialListsTheModulesAndPackagesThatItImported) {
  if (GetParam() == Way::without_library) GTEST_SKIP() << "the library makes the list";
  for (const char* file : {"own.py", "unused.py", "site-packages/one/__init__.py",
                           "site-packages/one/part.py", "site-packages/other/__init__.py"})
    write_file(folder() / file, "");
  Launch request = in_view(python_trial(
      "import os, sys; sys.path += [os.getcwd(), os.getcwd() + '/site-packages']; import own, one.part"));
  EXPECT_TRUE(run(request).imports.empty());
  request.protection.lists_imports = true;
  std::vector<std::string> imports = run(request).imports;
  std::erase_if(imports, [&](const std::string& path) { return !path.starts_with(folder().string()); });
  EXPECT_EQ(imports, (std::vector<std::string>{folder() / "own.py", folder() / "site-packages/one"}));
}

TEST_P(PrivateView, PreloadedTrialsEachStartWithWhatTheImportsWrote) {
  if (GetParam() == Way::without_library) GTEST_SKIP() << "only a Python command can be preloaded";
  write_file(folder() / "heavy.py",
             "import os; os.makedirs('made'); open('made/log', 'w').write('import'); os.unlink('old')");
  write_file(folder() / "old", "");
  write_file(folder() / "job.py",
             "import heavy\nimport os\nopen('made/log', 'a').write(' trial')\nprint(open('made/log').read(), "
             "os.path.exists('old'), os.path.exists('fresh'))");
  Launch request = in_view(command_trial({"python3", "job.py"}));
  request.preload = {"heavy"};
  request.reset = {"mkdir", "fresh"};
  for (int trial = 0; trial < 3; ++trial) {
    const Observation seen = run(request);
    EXPECT_EQ(seen.output + seen.errors + seen.reason, "import trial False True\n");
  }
}

}  // namespace
}  // namespace crashbisect::trial
