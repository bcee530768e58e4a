#include "report/privacy/shareable.h"

#include <re2/re2.h>

#include "base/text.h"
#include "report/privacy/scrubber.h"
#include "report/view/notes.h"

namespace crashbisect::report {
namespace {

// Walks every text of a record. Names of axes and packages, and versions, are only made printable.
class RecordCleaner {
 public:
  explicit RecordCleaner(const Scrubber& scrubber) : scrubber_(scrubber) {}

  template <typename... Parts>
  void all(Parts&... parts) const {
    (clean(parts), ...);
  }

 private:
  // Printable first: an escape sequence may sit in the middle of a secret.
  void clean(std::string& text) const {
    // A trial's folder is gone, and what it held is known by its own name.
    static const RE2 trial_folder(R"(/[\w./-]*crashbisect-\d+-\d+-\w{6}/(?:work/)?)");
    text = scrubber_.scrub(printable(text));
    if (contains(text, "crashbisect-")) RE2::GlobalReplace(&text, trial_folder, "");
  }

  template <typename T>
  void clean(std::vector<T>& items) const {
    for (auto& item : items) clean(item);
  }

  template <typename T>
  void clean(std::optional<T>& item) const {
    if (item) clean(*item);
  }

  template <typename Key, typename T>
  void clean(std::map<Key, T>& items) const {
    std::map<Key, T> cleaned;
    for (auto& [name, item] : items) {
      clean(item);
      Key key = name;
      keep(key);
      cleaned.emplace(key, std::move(item));
    }
    items = std::move(cleaned);
  }

  static void keep(std::string& text) { text = printable(text); }
  static void keep(AxisId& axis) { axis = AxisId(printable(axis.name())); }

  // Any other stored struct has all of its texts cleaned.
  template <typename T>
  void clean(T& value) const {
    if constexpr (std::is_class_v<T>)
      std::apply([this](auto&... field) { this->all(field...); }, value.fields());
  }
  void clean(AxisId& axis) const { keep(axis); }

  void clean(Cell& cell) const { all(cell.point, cell.conditions.amplifier, cell.reason); }
  // As a sentence, since a bundle must open in releases that lack its kind.
  void clean(Note& note) const {
    note = make_note(NoteKind::quoted, sentence_of(note));
    all(note.values);
  }
  void clean(Lock& lock) const { all(lock.python, lock.entries); }

  void clean(Axis& axis) const {
    keep(axis.id);
    all(axis.values, axis.yanked);
  }

  void clean(AxisSpec& axis) const {
    keep(axis.id);
    all(axis.values, axis.from, axis.to, axis.origin);
  }

  void clean(LockEntry& entry) const {
    for (auto* text : {&entry.name, &entry.version, &entry.build}) keep(*text);
    all(entry.source);
  }

  void clean(SignatureSummary& signature) const {
    auto& event = signature.event;
    all(event.signature, event.signal, event.message, event.exception, event.python_frames,
        event.native_frames, event.threads, event.fault, event.module, event.owner);
    all(signature.sightings, signature.output, signature.errors, signature.libraries);
    std::map<std::string, int> nodes;
    for (const auto& [node, count] : signature.nodes) nodes[printable(scrubber_.scrub_name(node))] += count;
    signature.nodes = nodes;
  }

  void clean(Answer& answer) const {
    for (auto& axis : answer.culprits) keep(axis);
    all(answer.last_good, answer.first_bad, answer.last_bad, answer.first_fixed, answer.candidates,
        answer.moved, answer.rises, answer.never_tried, answer.posterior, answer.pins, answer.commits,
        answer.guilty_commit, answer.alternative, answer.latest, answer.form_changes);
  }

  void clean(Summary& summary) const {
    all(summary.axes, summary.cells, summary.signatures, summary.answer, summary.locks, summary.stand_ins,
        summary.notes, summary.findings);
  }

  void clean(Recipe& recipe) const {
    all(recipe.name, recipe.about, recipe.source, recipe.stand_in, recipe.matrix, recipe.extras,
        recipe.include, recipe.good, recipe.bad, recipe.follow, recipe.repos, recipe.pass_env);
    all(recipe.expect.signals, recipe.expect.messages, recipe.expect.frames, recipe.expect.exceptions,
        recipe.expect.outputs, recipe.expect.tests);
    auto& work = recipe.workload;
    work.code = scrubber_.scrub(work.code);
    all(work.script, work.module, work.command, work.args, work.files, work.inputs, work.cwd, work.setup,
        work.reset, work.preload);
    auto& spec = recipe.environment;
    all(spec.python, spec.as_of, spec.pip, spec.conda, spec.locked, spec.locals, spec.build_from_source,
        spec.copy_of);
    all(spec.sources.index, spec.sources.extra_indexes, spec.sources.find_links, spec.sources.package_indexes,
        spec.sources.channels);
  }

  void clean(Plan& plan) const {
    all(plan.command_line, plan.recipe, plan.axes, plan.points, plan.good, plan.bad, plan.fixed, plan.notes,
        plan.checkout.commit, plan.earlier, plan.diagnosis, plan.settings.reduce, plan.settings.verify);
    auto& machine = plan.machine;
    all(machine.os, machine.kernel, machine.libc, machine.cpu, machine.gpus, machine.gpu_driver,
        machine.limits);
    for (auto* text : {&plan.id, &plan.created, &plan.tool_version}) keep(*text);
    // No report needs these.
    machine.host = machine.user = machine.home = plan.settings.cache = "";
    plan.settings.slurm = {};
    plan.workload_hashes.clear();
  }

  const Scrubber& scrubber_;
};

// Assignments such as API_KEY = "..." in the workload's own code.
void learn_secrets_of_code(const std::string& code, SecretMask& secrets) {
  static const RE2 assignment(R"re(\b([A-Z][A-Z0-9_]+)(?:["']\])? *= *["']([^"'\s{}]{8,})["'])re",
                              RE2::Latin1);
  re2::StringPiece rest(code);
  for (std::string name, value; RE2::FindAndConsume(&rest, assignment, &name, &value);) {
    secrets.learn({{name, value}});
  }
}

SecretMask secrets_of(const RunRecord& record) {
  SecretMask secrets;
  const auto& recipe = record.plan.recipe;
  const auto learn_axis = [&](const AxisId& axis, const std::vector<std::string>& values) {
    if (axis.kind() != AxisKind::env && axis.kind() != AxisKind::param) return;
    for (const auto& value : values) secrets.learn({{axis.subject(), value}});
  };
  for (const auto& axis : recipe.matrix) learn_axis(axis.id, axis.values);
  for (const auto& axis : record.summary.axes) learn_axis(axis.id, axis.values);
  for (const auto& cell : record.summary.cells) {
    for (const auto& [axis, value] : cell.point) learn_axis(axis, {value});
  }
  const auto& work = recipe.workload;
  const auto& sources = recipe.environment.sources;
  for (const auto* words : {&record.plan.command_line, &work.command, &work.args, &work.setup, &work.reset,
                            &sources.extra_indexes, &sources.find_links, &sources.channels}) {
    secrets.learn_arguments(*words);
  }
  secrets.learn_arguments({sources.index});
  for (const auto& [package, index] : sources.package_indexes) secrets.learn_arguments({index});
  learn_secrets_of_code(work.code, secrets);
  for (const auto& [name, content] : record.files) learn_secrets_of_code(content, secrets);
  return secrets;
}

std::set<std::string> vocabulary_of(const RunRecord& record) {
  std::set<std::string> words;
  for (const auto& axis : record.summary.axes) words.insert(lower(axis.id.name()));
  for (const auto& [key, lock] : record.summary.locks) {
    for (const auto& entry : lock.entries) words.insert(lower(entry.name));
  }
  return words;
}

void hide_host(Scrubber& scrubber, const std::string& host, const std::string& stand_in) {
  scrubber.hide_name(host, stand_in);
  scrubber.hide_name(host.substr(0, host.find('.')), stand_in);
}

bool is_text_file(const std::string& content) { return content.find('\0') == std::string::npos; }

RunRecord cleaned_record(const RunRecord& record, const Scrubber& scrubber) {
  RunRecord result{.plan = record.plan, .summary = record.summary};
  RecordCleaner(scrubber).all(result.plan, result.summary);
  return result;
}

}  // namespace

RunRecord displayable_record(const RunRecord& record) {
  return cleaned_record(record, Scrubber(secrets_of(record), {}));
}

RunRecord shareable_record(const RunRecord& record) {
  Scrubber scrubber(secrets_of(record), vocabulary_of(record));
  const auto& machine = record.plan.machine;
  scrubber.hide_home(machine.home);
  scrubber.hide_name(machine.user, std::string(user_stand_in));
  hide_host(scrubber, machine.host, "HOST");
  std::set<std::string> nodes;
  for (const auto& signature : record.summary.signatures) {
    for (const auto& [node, count] : signature.nodes) {
      if (node == machine.host || !nodes.insert(node).second) continue;
      hide_host(scrubber, node, "NODE" + std::to_string(nodes.size()));
    }
  }

  auto result = cleaned_record(record, scrubber);
  for (const auto& [name, content] : record.files) {
    auto scrubbed = scrubber.scrub(content);
    // Masking at capture may have damaged a binary file already.
    if (is_text_file(content) || (scrubbed == content && !has_secret(content))) {
      result.files[scrubber.scrub(printable(name))] = std::move(scrubbed);
    }
  }
  return result;
}

bool has_secret(std::string_view text) { return contains(text, "[secret:"); }

}  // namespace crashbisect::report
