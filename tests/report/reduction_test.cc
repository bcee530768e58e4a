#include "report/view/reduction.h"

#include "records.h"
#include "report/bundle/reproduction.h"

namespace crashbisect::report {
namespace {

RunRecord reduced_record() {
  RunRecord record = matrix_record();
  record.files["util.py"] = "x = 1\n";
  record.files["data.csv"] = "1\n";
  record.summary.findings.reduction = {.file = "/work/small.py",
                                       .script = "crash()\n",
                                       .launcher = {"python"},
                                       .dropped_modules = {"util.py"},
                                       .hits = 3,
                                       .trials = 9};
  return record;
}

TEST(ReducedScript, ReplacesTheWorkloadAndKeepsTheOriginal) {
  const RunRecord record = with_reduced_script(with_reduced_script(reduced_record()));
  EXPECT_EQ(record.files,
            (std::map<std::string, std::string>{{"reduced.py", "crash()\n"},
                                                {"data.csv", "1\n"},
                                                {"original/repro.py", matrix_record().files["repro.py"]},
                                                {"original/util.py", "x = 1\n"}}));
  EXPECT_EQ(saved_script_name(record), "reduced.py");
  EXPECT_TRUE(record.plan.recipe.workload.args.empty());
}

TEST(ReducedScript, ReplacesTheScriptOfAWrappedCommand) {
  RunRecord record = reduced_record();
  record.plan.recipe.workload = {.command = {"python", "repro.py", "--fast"}, .wrapped = true};
  record = with_reduced_script(record);
  EXPECT_THAT(record.plan.recipe.workload.command, testing::ElementsAre("python", "reduced.py"));
  EXPECT_TRUE(record.files.contains("original/repro.py"));
}

TEST(ReducedScript, OneThatCrashesAtTheGoodPointIsCalledAnotherBugAndReplacesNothing) {
  RunRecord record = reduced_record();
  record.summary.findings.reduction->good_crashes = record.summary.findings.reduction->good_trials = 2;
  EXPECT_EQ(with_reduced_script(record).files, record.files);
  EXPECT_THAT(render_report(record, ReportFormat::markdown), testing::HasSubstr("this is another bug"));
}

}  // namespace
}  // namespace crashbisect::report
