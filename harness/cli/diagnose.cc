#include <fmt/format.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/diagnosis.h"

namespace crashbisect::cli {
namespace {

struct DiagnoseFlags {
  SharedFlags shared;
  std::string budget;
  std::string skip;
  std::string confidence;
  bool quick = false;
  bool no_amplify = false;
};

int diagnose(const DiagnoseFlags& flags) {
  const recipe::RecipeFlags& typed = flags.shared.recipe;
  if (typed.recipe.empty() && typed.command.empty())
    throw UserError("give the command that crashes after --, as in: crashbisect diagnose -- python train.py");
  Settings settings = shared_settings(flags.shared, Mode::bisect);
  if (!flags.budget.empty()) read_budget(flags.budget, settings);
  if (!flags.confidence.empty()) settings.confidence = read_confidence(flags.confidence);
  settings.window = true;
  settings.quick = flags.quick;
  settings.auto_amplify = !flags.no_amplify;
  Diagnosis steps;
  for (const std::string& word : flags.skip.empty() ? std::vector<std::string>{} : split(flags.skip, ',')) {
    const std::string name(trim(word));
    if (name != "explain" && name != "reduce")
      throw UserError(fmt::format("--skip takes explain and reduce, not '{}'{}", name,
                                  did_you_mean(name, {"explain", "reduce"})));
    steps.skipped.push_back(name);
  }
  return start_diagnosis(flags.shared, settings, steps);
}

}  // namespace

Command diagnose_command() {
  const auto flags = std::make_shared<DiagnoseFlags>();
  std::vector<Option> options = with_shared_options(
      flags->shared,
      {{"--budget", "TIME|TRIALS", "Stop after this long in all, or this many trials in each step",
        &flags->budget},
       {"--skip", "STEPS", "Leave out explain, reduce or both", &flags->skip},
       {"--confidence", "P", "How sure the answer must be (0.99)", &flags->confidence},
       {"--quick", "", "Stop at the edges, without confirming that their good sides are safe", &flags->quick},
       {"--no-amplify", "", "Don't try to make a rare crash more frequent", &flags->no_amplify}});
  options.front().help = "A recipe, or a run that caught the crash, such as one of `watch`";
  std::erase_if(options, [](const Option& option) { return option.names == "--dry-run"; });
  return {
      .name = "diagnose",
      .summary = "From a command that crashes to the bad releases, the faulty code and a small reproducer",
      .examples =
          "  crashbisect diagnose -- python train.py\n  crashbisect diagnose --budget 30m --skip reduce -- "
          "pytest tests/test_io.py\n  crashbisect diagnose checkpoint-save-loop",
      .options = std::move(options),
      .after_dashes = &flags->shared.recipe.command,
      .run = [flags] { return diagnose(*flags); }};
}

}  // namespace crashbisect::cli
