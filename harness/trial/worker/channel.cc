// A local worker talks over stdin and stdout; a Slurm job through files in the spool.
#include "trial/worker/channel.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <deque>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/process.h"
#include "model/codec.h"
#include "trial/executor/gpus.h"
#include "trial/executor/spool.h"
#include "trial/machine.h"

namespace crashbisect::trial {
namespace {

// An idle job looks for work often at first, and then spares the file server.
constexpr double shortest_idle_wait = 0.01;
constexpr double longest_idle_wait = 0.5;

// Slurm signals a job's processes one by one, so the workload may end before we hear of it. This is how long
// an observation is held back in case we do: the more it looks like Slurm's doing, the longer.
double quarantine_seconds(const Observation& seen) {
  const int signal = seen.ending == Ending::signaled ? seen.signal : seen.exit_code - 128;
  if (signal == SIGTERM || signal == SIGKILL) return 2;
  return seen.ending == Ending::signaled || seen.exit_code != 0 || seen.fault ? 0.2 : 0.03;
}

// The request names the submitting machine's devices and job, if any; replace them with this job's.
void use_job_variables(Launch& request) {
  std::erase_if(request.variables, [](const auto& entry) { return entry.first.starts_with("SLURM_"); });
  for (const auto& [name, value] : current_variables()) {
    if (name.starts_with("SLURM_")) request.variables[name] = value;
  }

  for (const char* name : {visible_gpus_variable, "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"}) {
    if (const char* value = std::getenv(name)) request.variables[name] = value;
  }
}

class SpoolChannel : public Channel {
 public:
  SpoolChannel(WorkerSignals& signals, const std::string& folder, double patience)
      : signals_(signals),
        spool_(folder),
        job_(variable("SLURM_JOB_ID").value_or("0")),
        patience_(patience),
        heartbeat_(try_read_file(spool_.path("heartbeat"))) {
    if (!heartbeat_) throw_errno("node " + node_name() + " cannot read the spool " + folder);
    // Slurm may start a job again under the same id.
    for (const std::string& name : spool_.list("taken")) {
      if (!name.ends_with("." + job_)) continue;
      ticket_ = name.substr(0, name.find('.'));
      publish(
          {.ending = Ending::lost, .reason = "Slurm job " + job_ + " was restarted", .node = node_name()});
    }
  }

  std::optional<Launch> next_request() override {
    for (double wait = shortest_idle_wait; signals_.stop_signal() == 0 && engine_wants_us();
         wait = std::min(wait * 1.2, longest_idle_wait)) {
      if (auto request = engine_seen_ ? claim() : std::nullopt) return request;
      signals_.wait(wait);
    }
    return std::nullopt;
  }

  void reply(Observation observation) override {
    gpus_.take_back(std::exchange(lease_, {}));
    const double until = monotonic_seconds() + quarantine_seconds(observation);
    for (double now = 0; signals_.stop_signal() == 0 && (now = monotonic_seconds()) < until;)
      signals_.wait(until - now);
    // SIGCONT comes before Slurm's SIGTERM, and after a suspension that would look like a hang.
    const bool continued = signals_.was_continued();
    if (signals_.stop_signal() != 0 || continued || observation.ending == Ending::lost) {
      observation = {.id = observation.id,
                     .ending = Ending::lost,
                     .reason = "Slurm job " + job_ + " was cancelled, pre-empted, suspended or out of time",
                     .node = observation.node};
    }
    if (!abandoned_) publish(observation);
  }

  Order order() override {
    if (!engine_wants_us()) return Order::quit;
    const std::vector<std::string> cancelled = spool_.list("cancel");
    return std::binary_search(cancelled.begin(), cancelled.end(), ticket_) ? Order::cancel : Order::go_on;
  }

  [[nodiscard]] int descriptor() const override { return -1; }

 private:
  // Goes by our own clock, since the machines' clocks may differ.
  bool engine_wants_us() {
    if (abandoned_) return false;
    const std::optional<std::string> heartbeat = try_read_file(spool_.path("heartbeat"));
    if (heartbeat && heartbeat != heartbeat_) {
      heartbeat_ = heartbeat;
      heartbeat_at_ = monotonic_seconds();
      engine_seen_ = true;
    }
    const std::optional<bool> lives = spool_.engine_lives();
    engine_seen_ |= lives.value_or(false);
    if (lives == false) discard_secrets();
    std::error_code error;
    const bool removed = !heartbeat && !fs::exists(spool_.path("queue"), error) && !error;
    abandoned_ = lives == false || removed;
    silent_ |= monotonic_seconds() - heartbeat_at_ > patience_;
    return !abandoned_ && !silent_;
  }

  void discard_secrets() const {
    for (const char* box : {"queue", "taken", "done"}) remove_tree(spool_.path(box));
  }

  std::optional<Launch> claim() {
    for (const std::string& ticket : spool_.list("queue")) {
      const fs::path taken = spool_.path("taken/" + ticket + "." + job_);
      // NFS may report failure for a rename that it carried out, so check whether the file is there.
      std::rename(spool_.path("queue/" + ticket).c_str(), taken.c_str());
      const std::optional<std::string> text = try_read_file(taken);
      if (!text) continue;
      ticket_ = ticket;
      auto request = decode<Launch>(*text);
      if (const auto shortage = gpus_.shortage(request)) {
        publish({.ending = Ending::unsupported,
                 .reason = *shortage + "; --slurm-gpus says how many a job asks for",
                 .node = node_name()});
        continue;
      }
      use_job_variables(request);
      lease_ = gpus_.lend(request).value_or(GpuPool::Lease{});
      signals_.take();
      signals_.was_continued();
      return request;
    }
    return std::nullopt;
  }

  void publish(const Observation& observation) const {
    spool_.put("done/" + ticket_, encode(observation));
    spool_.remove("taken/" + ticket_ + "." + job_);
  }

  WorkerSignals& signals_;
  Spool spool_;
  std::string job_;
  double patience_;
  std::optional<std::string> heartbeat_;
  double heartbeat_at_ = monotonic_seconds();
  bool engine_seen_ = false;  // a job that starts after its engine died mustn't run what that left
  bool abandoned_ = false;
  bool silent_ = false;  // the engine may only be suspended, so it is still owed an answer
  std::string ticket_;
  GpuPool gpus_{false};
  GpuPool::Lease lease_;
};

class StreamChannel : public Channel {
 public:
  explicit StreamChannel(WorkerSignals& signals) : signals_(signals) {}

  std::optional<Launch> next_request() override {
    while (open_ && signals_.stop_signal() == 0) {
      if (requests_.empty()) {
        signals_.wait(-1, STDIN_FILENO);
        receive();
        continue;
      }
      const auto [line, cancelled] = std::move(requests_.front());
      requests_.pop_front();
      cancelled_ = cancelled;
      return decode<Launch>(line);
    }
    return std::nullopt;
  }

  void reply(Observation observation) override {
    if (!write_all(STDOUT_FILENO, encode(observation) + "\n")) open_ = false;
  }

  Order order() override {
    receive();
    if (!open_) return Order::quit;
    return cancelled_ ? Order::cancel : Order::go_on;
  }

  [[nodiscard]] int descriptor() const override { return STDIN_FILENO; }

 private:
  struct Received {
    std::string line;
    bool cancelled;
  };

  void receive() {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    if (poll(&input, 1, 0) <= 0) return;
    if (!lines_.fill(STDIN_FILENO)) open_ = false;
    while (auto line = lines_.next()) {
      if (*line == cancel_line) {
        (requests_.empty() ? cancelled_ : requests_.back().cancelled) = true;
      } else {
        requests_.push_back({std::move(*line), false});
      }
    }
  }

  WorkerSignals& signals_;
  LineReader lines_;
  std::deque<Received> requests_;
  bool cancelled_ = false;
  bool open_ = true;
};

}  // namespace

std::unique_ptr<Channel> make_spool_channel(WorkerSignals& signals, const std::string& folder,
                                            double patience) {
  return std::make_unique<SpoolChannel>(signals, folder, patience);
}

std::unique_ptr<Channel> make_stream_channel(WorkerSignals& signals) {
  return std::make_unique<StreamChannel>(signals);
}

bool LineReader::fill(int fd) {
  std::array<char, 65536> block;
  const ssize_t count = read(fd, block.data(), block.size());
  if (count > 0) buffer_.append(block.data(), count);
  return count > 0 || (count < 0 && errno == EINTR);
}

std::optional<std::string> LineReader::next() {
  const size_t end = buffer_.find('\n', searched_);
  searched_ = end == std::string::npos ? buffer_.size() : 0;
  if (end == std::string::npos) return std::nullopt;
  std::string line = buffer_.substr(0, end + 1);
  buffer_.erase(0, end + 1);
  return line;
}

}  // namespace crashbisect::trial
