#include "plan/masking.h"

#include <functional>

namespace crashbisect::plan {
namespace {

using TextVisitor = std::function<void(std::string&)>;

// Every text that trials or installers use and that may hold a secret.
void each_recipe_text(Recipe& recipe, const TextVisitor& visit) {
  Workload& workload = recipe.workload;
  Sources& sources = recipe.environment.sources;
  for (auto* list :
       {&workload.command, &workload.args, &workload.setup, &workload.reset, &recipe.environment.pip,
        &sources.extra_indexes, &sources.find_links, &sources.channels}) {
    for (std::string& text : *list) visit(text);
  }
  for (LockEntry& build : recipe.environment.builds) visit(build.source);
  visit(workload.code);
  visit(sources.index);
  for (auto& [package, index] : sources.package_indexes) visit(index);
  for (auto& [package, repository] : recipe.repos) {
    visit(repository.location);
    for (std::string& word : repository.build) visit(word);
  }
}

void each_setting_value(Recipe& recipe, const std::function<void(const AxisId&, std::string&)>& visit) {
  const auto visit_setting = [&](const AxisId& axis, std::string& value) {
    if (axis.kind() == AxisKind::env || axis.kind() == AxisKind::param) visit(axis, value);
  };
  for (AxisSpec& spec : recipe.matrix) {
    for (std::string& value : spec.values) visit_setting(spec.id, value);
  }
  std::vector<Point*> points{&recipe.good, &recipe.bad};
  for (Point& point : recipe.include) points.push_back(&point);
  for (Point* point : points) {
    for (auto& [axis, value] : *point) visit_setting(axis, value);
  }
}

}  // namespace

SecretMask secrets_of(const Plan& plan) {
  SecretMask secrets;
  secrets.learn(current_variables());
  Recipe recipe = plan.recipe;
  each_setting_value(recipe, [&](const AxisId& axis, std::string& value) {
    secrets.learn({{axis.subject(), value}});
  });
  std::vector<std::string> words = plan.command_line;
  each_recipe_text(recipe, [&](std::string& text) { words.push_back(text); });
  secrets.learn_arguments(words);
  return secrets;
}

void mask_axis_values(Recipe& recipe, const SecretMask& secrets) {
  each_setting_value(recipe, [&](const AxisId&, std::string& value) { value = secrets.mask(value); });
}

Plan masked_plan(Plan plan, const SecretMask& secrets) {
  const auto mask = [&](std::string& text) { text = secrets.mask(text); };
  each_recipe_text(plan.recipe, mask);
  for (std::string& word : plan.command_line) mask(word);
  for (Note& note : plan.notes) std::ranges::for_each(note.values, mask);
  return plan;
}

Plan unmasked_plan(Plan plan, const SecretMask& secrets) {
  each_recipe_text(plan.recipe, [&](std::string& text) { text = secrets.unmask(text); });
  each_setting_value(plan.recipe, [&](const AxisId&, std::string& value) { (void)secrets.unmask(value); });
  return plan;
}

}  // namespace crashbisect::plan
