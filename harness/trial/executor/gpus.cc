#include "trial/executor/gpus.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"

namespace crashbisect::trial {
namespace {

struct ReportedGpu {
  Gpu gpu;
  std::string uuid;
};

std::vector<ReportedGpu> ask_driver() {
  if (!find_program("nvidia-smi")) return {};
  // Without its persistence daemon the driver takes seconds for each GPU.
  const ToolResult answer =
      run_tool({.argv = {"nvidia-smi", "--query-gpu=index,uuid,driver_version,name", "--format=csv,noheader"},
                .timeout = 60});
  if (answer.timed_out) throw Error("nvidia-smi doesn't answer");
  if (!answer.ok())
    throw Error("nvidia-smi failed: " + printable(trim(last_lines(answer.output + answer.errors, 2))));
  std::vector<ReportedGpu> reported;
  for (const std::string& line : split_lines(answer.output)) {
    const std::vector<std::string> fields = split(line, ',');
    if (fields.size() < 4 || !parse_integer(trim(fields[0]))) continue;
    const auto field = [&](size_t index) { return printable(trim(fields[index])); };
    reported.push_back({{.id = field(0), .name = field(3), .driver = field(2)}, field(1)});
  }
  return reported;
}

}  // namespace

std::vector<Gpu> visible_gpus() {
  const std::vector<ReportedGpu> reported = ask_driver();
  std::vector<Gpu> gpus;
  const char* allowed = std::getenv(visible_gpus_variable);
  if (allowed == nullptr) {
    for (const ReportedGpu& one : reported) gpus.push_back(one.gpu);
    return gpus;
  }
  for (const std::string& word : split(allowed, ',')) {
    const std::string id(trim(word));
    // The query doesn't list the slices of a partitioned GPU.
    const auto match = std::find_if(reported.begin(), reported.end(), [&](const ReportedGpu& one) {
      return id == one.gpu.id || (id.starts_with("GPU-") && one.uuid.starts_with(id)) ||
             id.starts_with("MIG-");
    });
    // CUDA too stops at the first entry that names no device.
    if (match == reported.end()) break;
    if (std::any_of(gpus.begin(), gpus.end(), [&](const Gpu& gpu) { return gpu.id == id; })) continue;
    gpus.push_back({.id = id,
                    .name = match->gpu.name + (id.starts_with("MIG-") ? gpu_slice_suffix : ""),
                    .driver = match->gpu.driver});
  }
  return gpus;
}

void GpuPool::discover() {
  if (gpus_) return;
  try {
    gpus_ = visible_gpus();
  } catch (const Error& error) {
    gpus_.emplace();
    driver_trouble_ = std::string(" (") + error.what() + ")";
  }
  users_.resize(gpus_->size());
}

std::optional<std::string> GpuPool::shortage(const Launch& request) {
  if (request.gpus <= 0) return std::nullopt;
  discover();
  const auto is_slice = [](const Gpu& gpu) { return gpu.name.ends_with(gpu_slice_suffix); };
  if (request.gpus > 1 && std::ranges::any_of(*gpus_, is_slice))
    return "it needs " + count_of(request.gpus, "GPU") +
           ", but these are MIG slices, of which a process can use only one";
  if (static_cast<size_t>(request.gpus) <= gpus_->size()) return std::nullopt;
  return "it needs " + count_of(request.gpus, "GPU") + ", and has " + std::to_string(gpus_->size()) +
         " here" + driver_trouble_;
}

std::optional<GpuPool::Lease> GpuPool::lend(Launch& request) {
  if (request.gpus < 0) return Lease{};
  if (shortage(request)) return std::nullopt;
  Lease lease(users_.size());
  std::iota(lease.begin(), lease.end(), 0);
  std::sort(lease.begin(), lease.end(),
            [&](size_t a, size_t b) { return std::pair(users_[a], a) < std::pair(users_[b], b); });
  lease.resize(request.gpus);
  if (!shared_ && !lease.empty() && users_[lease.back()] > 0) return std::nullopt;
  std::vector<std::string> ids;
  for (const size_t index : lease) {
    ++users_[index];
    ids.push_back((*gpus_)[index].id);
  }
  request.variables[visible_gpus_variable] = join(ids, ",");
  return lease;
}

void GpuPool::take_back(const Lease& lease) {
  for (const size_t index : lease) --users_[index];
}

}  // namespace crashbisect::trial
