// A Python that has run a job's opening imports, and forks trials. embedded/preload.py is its other half.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/descriptor.h"
#include "model/launch.h"
#include "trial/injected/injection.h"
#include "trial/sandbox/sandbox.h"
#include "trial/trace/tracer.h"
#include "trial/worker/children.h"
#include "trial/worker/resources.h"

namespace crashbisect::trial {

// A child of the worker that waits until `start` is closed.
struct ForkedTrial {
  pid_t process = 0;
  Descriptor start{};
};

class Preloader {
 public:
  // `request` still has its marks. Throws UnsupportedTrial if its command can't be preloaded.
  Preloader(Launch request, const Confinement& confinement, Children& children);
  Preloader(const Preloader&) = delete;
  Preloader& operator=(const Preloader&) = delete;
  // Call it only between trials.
  ~Preloader();

  // Doesn't wait. Throws UnsupportedTrial if the imports failed or forking is unsafe.
  bool is_ready();
  // False once its process has died while serving, or it was abandoned.
  [[nodiscard]] bool is_usable() const { return !abandoned_ && (!ready_ || children_.is_spared(process_)); }
  // The one that its trials share, or null. Sandboxed imports go on only while `serve_imports` is called, so
  // they must be abandoned if that can't be done until they end.
  [[nodiscard]] Sandbox* sandbox() { return sandbox_ ? &*sandbox_ : nullptr; }
  // Waits for up to a tick, and deals with the imports' system calls.
  void serve_imports(WorkerSignals& signals);
  void abandon();
  // `request` is as it would be started without preloading.
  ForkedTrial fork_trial(const Launch& request, int output, int errors);

 private:
  std::optional<std::string> read_line();
  void end_process();

  Children& children_;
  Launch launch_;
  TrialFolder folder_;
  std::optional<Injection> injection_;
  std::optional<Sandbox> sandbox_;
  std::optional<Tracer> tracer_;  // during sandboxed imports
  Descriptor control_;
  pid_t process_ = 0;
  bool ready_ = false;
  bool abandoned_ = false;
  std::string refusal_;
};

// A worker's preloaders. Each holds a framework in memory, so only those used last are kept.
class PreloaderCache {
 public:
  Preloader& find_or_start(const Launch& request, const Confinement& confinement, Children& children);

 private:
  std::vector<std::pair<std::string, std::unique_ptr<Preloader>>> entries_;  // the latest last
};

// An UnsupportedTrial with the sentence that all refusals share.
[[noreturn]] void refuse_preloading(const Launch& request, const std::string& reason);

}  // namespace crashbisect::trial
