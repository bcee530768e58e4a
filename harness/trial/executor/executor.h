// Where trials run.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "model/launch.h"
#include "model/plan.h"

namespace crashbisect::trial {

// Destroying an executor ends its trials, workers and jobs within a second.
class Executor {
 public:
  virtual ~Executor() = default;

  // Starts the trial, or queues it until a slot and its devices are free. Trials start in this order.
  virtual void submit(const Launch& request) = 0;
  // The trial comes back from poll as `cancelled`, unless it had already ended.
  virtual void cancel(std::int64_t id) = 0;
  // The trials that ended; waits up to `seconds` for one. Every submitted trial comes back exactly once.
  virtual std::vector<Observation> poll(double seconds) = 0;
};

struct ExecutorOptions {
  int jobs = 1;
  bool share_gpus = false;
  std::string worker_program{};  // started as `PROGRAM worker`
  std::string spool{};           // a folder of this run's own, on the shared file system
  SlurmSettings slurm{};
};

std::unique_ptr<Executor> make_local_executor(const ExecutorOptions& options);
std::unique_ptr<Executor> make_slurm_executor(const ExecutorOptions& options);

// The hidden `worker` subcommand, given the arguments after its name. Returns the exit code.
int worker_main(const std::vector<std::string>& arguments);

}  // namespace crashbisect::trial
