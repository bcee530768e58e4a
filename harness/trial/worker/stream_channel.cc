// A local worker's channel.
#include <poll.h>
#include <unistd.h>

#include <deque>

#include "base/descriptor.h"
#include "model/codec.h"
#include "trial/executor/line_reader.h"
#include "trial/worker/channel.h"

namespace crashbisect::trial {
namespace {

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

std::unique_ptr<Channel> make_stream_channel(WorkerSignals& signals) {
  return std::make_unique<StreamChannel>(signals);
}

}  // namespace crashbisect::trial
