// Lists what a trial does outside its own processes, and refuses what its Protection doesn't allow.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "model/protection.h"
#include "trial/sandbox/file_view.h"

namespace crashbisect::trial {

// A temporary file or folder is new, and only its owner may use it. Its name is taken to be random.
enum class Naming { chosen, temporary };

// The functions that add an effect throw a Refusal if it isn't allowed.
class EffectLog {
 public:
  // Paths in `trial_folder` are listed relative to it, since each trial has another.
  EffectLog(Protection protection, std::string trial_folder);

  void add_file(EffectKind kind, const FoundPath& found, Naming naming = Naming::chosen);
  void add(const SideEffect& effect);

  // A job often tries its own server before that is up, so a port at which nobody listens counts only if the
  // trial hasn't taken it by its end.
  void add_closed_port(int port, const std::string& address) { closed_ports_.emplace(port, address); }
  void add_bound_port(int port) { bound_ports_.insert(port); }
  // The trial is known to listen there.
  void add_own_port(int port) { own_ports_.insert(port); }
  [[nodiscard]] bool is_own_port(int port) const { return own_ports_.contains(port); }
  void finish();

  // A machine is listed by the name under which the job has looked it up, if it has.
  void add_name(const std::string& address, const std::string& name) { names_[address] = name; }
  [[nodiscard]] std::string name_of(const std::string& address) const {
    return names_.contains(address) ? names_.at(address) : address;
  }

  [[nodiscard]] bool wants_all() const { return protection_.lists_effects; }
  [[nodiscard]] std::vector<SideEffect> effects() const { return {effects_.begin(), effects_.end()}; }

 private:
  [[nodiscard]] std::string place_of(const FoundPath& found) const;

  Protection protection_;
  std::string trial_folder_;
  std::set<SideEffect> allowed_;
  std::set<SideEffect> effects_;
  std::set<std::string> temporaries_;
  std::map<int, std::string> closed_ports_;
  std::map<std::string, std::string> names_;
  std::set<int> bound_ports_;
  std::set<int> own_ports_;
};

}  // namespace crashbisect::trial
