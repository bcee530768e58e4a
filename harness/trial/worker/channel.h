// Where a worker gets its requests and leaves its observations.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "model/launch.h"
#include "trial/worker/children.h"

namespace crashbisect::trial {

enum class Order { go_on, cancel, quit };

class Channel {
 public:
  virtual ~Channel() = default;

  // Waits for a request. Nothing if the worker is to end.
  virtual std::optional<Launch> next_request() = 0;
  virtual void reply(Observation observation) = 0;

  // Whether the running trial should go on. Doesn't wait.
  virtual Order order() = 0;
  // Readable when there may be a new order; -1 if `order` has to be asked now and then.
  [[nodiscard]] virtual int descriptor() const = 0;
};

// Lines on stdin and stdout. Besides requests, stdin takes `cancel_line`, which is meant for the latest one.
std::unique_ptr<Channel> make_stream_channel(WorkerSignals& signals);
inline constexpr std::string_view cancel_line = "cancel\n";

// A Slurm job's end of the spool. It ends when the engine's heartbeat has stood still for `patience` seconds.
std::unique_ptr<Channel> make_spool_channel(WorkerSignals& signals, const std::string& folder,
                                            double patience);

// Splits what arrives on a pipe or a socket into lines.
class LineReader {
 public:
  // Reads once, so it waits unless `fd` is readable. False at the end of the stream.
  bool fill(int fd);
  // The next complete line, with its newline.
  std::optional<std::string> next();

 private:
  std::string buffer_;
  size_t searched_ = 0;
};

}  // namespace crashbisect::trial
