#include "model/codec.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/lookup.h"
#include "model/launch.h"
#include "model/summary.h"

namespace crashbisect::inline model {
namespace {

using Json = nlohmann::json;

// The stored names of each struct's fields and each enum's values. They are a format: never rename one.
#define STORED_FIELD(name) visit(#name, value.name);
#define STORED_FIELDS(Type, ...)                                         \
  template <typename Value, typename Visit>                              \
  void each_field(const Type*, Value& value, const Visit& visit) {       \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(STORED_FIELD, __VA_ARGS__)) \
  }
#define STORED_NAMES(Type, ...) \
  std::vector<std::string_view> stored_names(Type) { return {__VA_ARGS__}; }

// clang-format off
STORED_NAMES(Outcome, "pass", "crash", "hang", "error", "oom", "killed", "unbuildable", "unsupported")
STORED_NAMES(Ending, "exited", "signaled", "timed_out", "stalled", "survived", "unsupported", "failed", "cancelled", "lost")
STORED_NAMES(FaultingThread, "unknown", "python", "native")
STORED_NAMES(Match, "target", "provisional", "other")
STORED_NAMES(EntryKind, "wheel", "conda", "commit", "local")
STORED_NAMES(Mode, "run", "bisect")
STORED_NAMES(ExecutorKind, "local", "slurm")
STORED_NAMES(Status, "found", "range", "not-reproduced", "no-boundary", "inconclusive")
STORED_NAMES(RunState, "unfinished", "finished")

STORED_FIELDS(PythonFrame, file, line, function)
STORED_FIELDS(NativeFrame, module, function, offset, build_id)
STORED_FIELDS(Thread, id, name, faulting, python_frames, native_frames)
STORED_FIELDS(Launch, id, argv, variables, cwd, private_home, files, written_files, inputs, reset, timeout, stall, survive, trace, limits, user, gpus)
STORED_FIELDS(Fault, signal, code, address, sender, process, in_child, stack_overflow)
STORED_FIELDS(PythonStart, argv, cwd, python_path, is_command)
STORED_FIELDS(Observation, id, ending, exit_code, signal, started, seconds, longest_silence, output, errors, traced, reason, fault, threads, libraries, oom_evidence, node, python_exit_code, pythons)
STORED_FIELDS(Event, kind, signature, family, signal, message, exception, faulting_thread, python_frames, native_frames, threads, fault, module, owner)
STORED_FIELDS(Expectation, signals, messages, frames, exceptions, hang)
STORED_FIELDS(LockEntry, kind, name, version, hashes, build, source, editable)
STORED_FIELDS(Lock, python, entries)
STORED_FIELDS(Move, package, from, to)

STORED_FIELDS(Workload, script, code, module, command, args, files, inputs, cwd, setup, reset, timeout, stall, survive, wrapped)
STORED_FIELDS(Sources, index, extra_indexes, find_links, no_index, package_indexes, channels)
STORED_FIELDS(EnvironmentSpec, python, as_of, pip, conda, locked, locals, build_from_source, copy_of, sources)

STORED_FIELDS(Repository, location, tag, build)
STORED_FIELDS(Recipe, name, about, source, stand_in, workload, environment, matrix, extras, include, expect, good, bad, follow, repos, required_gpus, pass_env)
STORED_FIELDS(SlurmSettings, partition, account, time, gpus, options)
STORED_FIELDS(Settings, mode, trials, until_hit, confidence, min_rate, exclude_rate, budget_trials, budget_seconds, window, commits, amplify, trace, share_gpus, jobs, executor, slurm, cache)
STORED_FIELDS(Machine, os, kernel, libc, cpu, cores, memory, gpus, gpu_driver, limits, host, user, home)
STORED_FIELDS(Checkout, commit, dirty)
STORED_FIELDS(Plan, id, created, tool_version, command_line, recipe, settings, axes, points, good, bad, workload_hashes, machine, checkout, notes)
STORED_FIELDS(Interval, low, high)
STORED_FIELDS(Rise, at, from, to)
STORED_FIELDS(Belief, point, probability)
STORED_FIELDS(Commit, id, subject, date)
STORED_FIELDS(Alternative, edge, signatures)
STORED_FIELDS(Answer, status, confidence, culprits, last_good, first_bad, last_bad, first_fixed, still_in_latest, candidates, moved, rises, excluded_rate, never_tried, posterior, pins, commits, guilty_commit, alternative)
STORED_FIELDS(Conditions, traced, jobs, amplifier)
STORED_FIELDS(Cell, point, conditions, trials, hits, outcomes, rate, mean_seconds, reason, lock)
STORED_FIELDS(WorkloadEdit, command, files)
STORED_FIELDS(Note, kind, values)
STORED_FIELDS(Lookup, kind, package, ends, point)
STORED_FIELDS(LookupResult, versions, commits, merge, failure)
STORED_FIELDS(Sighting, point, count)
STORED_FIELDS(SignatureSummary, event, match, count, sightings, output, errors, libraries, nodes)
STORED_FIELDS(Summary, state, budget_spent, trials, seconds, axes, cells, signatures, answer, locks, stand_ins, notes)
// clang-format on

// An axis's id is stored under "name".
template <typename Value, typename Visit>
void each_field(const Axis*, Value& value, const Visit& visit) {
  visit("name", value.id);
  STORED_FIELD(values)
}
template <typename Value, typename Visit>
void each_field(const AxisSpec*, Value& value, const Visit& visit) {
  visit("name", value.id);
  STORED_FIELD(values) STORED_FIELD(from) STORED_FIELD(to) STORED_FIELD(origin)
}

template <typename T>
constexpr bool is_plain = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;
template <typename T>
concept OptionalValue = requires(T value) { value.has_value(); };
template <typename T>
concept MapValue = requires { typename T::mapped_type; };
template <typename T>
concept ListValue = requires(T value) { value.emplace_back(); };

template <typename T>
Json to_stored(const T& value) {
  // A quoted note is a plain string, as all notes were in format 1. Bundles have no other kind.
  if constexpr (std::is_same_v<T, Note>) {
    if (value.kind == NoteKind::quoted && value.values.size() == 1) return value.values[0];
  }
  Json json;
  if constexpr (is_plain<T>) {
    json = value;
  } else if constexpr (std::is_same_v<T, AxisId>) {
    json = value.name();
  } else if constexpr (std::is_enum_v<T>) {
    json = std::string(stored_names(value).at(static_cast<size_t>(value)));
  } else if constexpr (OptionalValue<T>) {
    if (value) json = to_stored(*value);
  } else if constexpr (MapValue<T>) {
    json = Json::object();
    for (const auto& [key, item] : value) json[to_stored(key).template get<std::string>()] = to_stored(item);
  } else if constexpr (ListValue<T>) {
    json = Json::array();
    for (const auto& item : value) json.push_back(to_stored(item));
  } else {
    json = Json::object();
    each_field(&value, value, [&](const char* name, const auto& field) {
      // Every list, map and text is empty by default, so an empty one needn't be written.
      if constexpr (requires { field.size(); }) {
        if (field.empty()) return;
      }
      if (Json stored = to_stored(field); !stored.is_null()) json[name] = std::move(stored);
    });
  }
  return json;
}

template <typename T>
void from_stored(const Json& json, T& value) {
  if constexpr (std::is_same_v<T, Note>) {
    if (json.is_string()) return value.values.push_back(json.get<std::string>());
  }
  if constexpr (is_plain<T>) {
    json.get_to(value);
  } else if constexpr (std::is_same_v<T, AxisId>) {
    value = AxisId(json.get<std::string>());
  } else if constexpr (std::is_enum_v<T>) {
    const auto& names = stored_names(value);
    const auto name = std::find(names.begin(), names.end(), json.get<std::string>());
    if (name == names.end()) throw Error(fmt::format("stored data holds the unknown word {}", json.dump()));
    value = static_cast<T>(name - names.begin());
  } else if constexpr (OptionalValue<T>) {
    from_stored(json, value.emplace());
  } else if constexpr (MapValue<T>) {
    for (const auto& [name, item] : json.get_ref<const Json::object_t&>()) {
      typename T::key_type key{};
      from_stored(Json(name), key);
      from_stored(item, value[key]);
    }
  } else if constexpr (ListValue<T>) {
    for (const Json& item : json.get_ref<const Json::array_t&>()) from_stored(item, value.emplace_back());
  } else {
    const auto& object = json.get_ref<const Json::object_t&>();
    each_field(&value, value, [&](const char* name, auto& field) {
      const auto stored = object.find(name);
      if (stored != object.end() && !stored->second.is_null()) from_stored(stored->second, field);
    });
  }
}

}  // namespace

template <typename T>
std::string encode(const T& value) {
  return to_stored(value).dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <typename T>
T decode(std::string_view text) {
  try {
    T value{};
    from_stored(Json::parse(text), value);
    return value;
  } catch (const Json::exception& error) {
    throw Error(fmt::format("stored data is damaged: {}", error.what()));
  }
}

#define STORED_VALUE(Type)                  \
  template std::string encode(const Type&); \
  template Type decode<Type>(std::string_view);

STORED_VALUE(Point)
using TextMap = std::map<std::string, std::string>;
STORED_VALUE(TextMap)
STORED_VALUE(Conditions)
STORED_VALUE(WorkloadEdit)
STORED_VALUE(Note)
STORED_VALUE(Lookup)
STORED_VALUE(LookupResult)
STORED_VALUE(Lock)
STORED_VALUE(Recipe)
STORED_VALUE(Plan)
STORED_VALUE(Launch)
STORED_VALUE(Observation)
STORED_VALUE(Event)
STORED_VALUE(Summary)

}  // namespace crashbisect::inline model
