#include "inspect/py_spy.h"

#include <gtest/gtest.h>

namespace crashbisect::inspect {
namespace {

const char* const dump = R"([
  {"thread_id": 100, "os_thread_id": null, "thread_name": "loader",
   "frames": [{"name": "Reader.next", "filename": "data.py", "line": 7}]},
  {"thread_id": 200, "os_thread_id": 9, "frames": [{"name": "<module>", "filename": "train.py", "line": 1}]},
  {"thread_id": 300, "frames": []}])";

TEST(PySpy, FunctionsAreNamedAsFaulthandlerNamesThem) {
  const PythonStacks stacks = parse_py_spy_dump(dump);
  ASSERT_EQ(stacks.threads.size(), 2U);
  EXPECT_EQ(stacks.threads[0].frames, (std::vector<PythonFrame>{{"data.py", 7, "next"}}));
}

TEST(PySpy, AStackJoinsItsNativeThreadOrElseComesLast) {
  std::vector<Thread> threads{{.id = "5"}};
  pair_python_stacks(threads, parse_py_spy_dump(dump), {{100, 5}});
  ASSERT_EQ(threads.size(), 2U);
  EXPECT_EQ(threads[0].name, "loader");
  EXPECT_EQ(threads[1].python_frames.at(0).file, "train.py");
}

TEST(PySpy, AnAnswerThatCannotBeReadIsAProblemAndNoStack) {
  const PythonStacks stacks = parse_py_spy_dump("[{}]");
  EXPECT_TRUE(stacks.threads.empty());
  EXPECT_NE(stacks.problem, "");
}

}  // namespace
}  // namespace crashbisect::inspect
