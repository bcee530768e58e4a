#include <fmt/format.h>
#include <re2/re2.h>

#include <array>
#include <atomic>
#include <future>
#include <thread>

#include "base/clock.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/process.h"
#include "base/secrets.h"
#include "env/cache/layout.h"
#include "env/cache/marks.h"
#include "env/git/handles.h"
#include "env/git/source.h"

namespace crashbisect::env {
namespace {

// A server may spend minutes counting a large repository's objects, but it sends progress messages meanwhile.
constexpr double longest_git_silence = 300;

struct MirrorFetch {
  std::string url;
  fs::path folder;
  FileLock lock;
  std::atomic<double> last_heard{monotonic_seconds()};
  std::atomic<bool> abandoned{false};
  bool offered_key = false;
};

std::string mirror_key(const std::string& url) {
  static const RE2 credentials("://[^/]*@");
  std::string plain = url;
  RE2::Replace(&plain, credentials, "://");
  return cache_key("repository " + plain);
}

int note_fetch_progress(void* payload) {
  auto* fetch = static_cast<MirrorFetch*>(payload);
  fetch->last_heard = monotonic_seconds();
  return fetch->abandoned ? GIT_EUSER : 0;
}

// libgit2 asks again after each refusal, so the agent's keys are offered once.
int offer_ssh_agent(git_credential** out, const char*, const char* user, unsigned allowed, void* payload) {
  if (allowed & GIT_CREDENTIAL_USERNAME) return git_credential_username_new(out, "git");
  if (!(allowed & GIT_CREDENTIAL_SSH_KEY) ||
      std::exchange(static_cast<MirrorFetch*>(payload)->offered_key, true)) {
    return GIT_PASSTHROUGH;
  }
  return git_credential_ssh_key_from_agent(out, user ? user : "git");
}

// We hold the mirror's lock, so these were left by a run that was killed.
void remove_fetch_leftovers(const fs::path& folder) {
  std::vector<fs::path> stale;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(".lock") || name.starts_with("pack_git2_")) stale.push_back(entry.path());
  }
  for (const fs::path& path : stale) remove_tree(path);
}

// Returns why it failed, or "".
std::string run_mirror_fetch(MirrorFetch& fetch) {
  const auto repository = try_git(git_repository_open_bare, fetch.folder.c_str());
  const auto remote =
      repository ? try_git(git_remote_create_anonymous, repository.get(), fetch.url.c_str()) : nullptr;
  if (!remote) return last_git_failure();
  git_fetch_options options;
  git_fetch_options_init(&options, GIT_FETCH_OPTIONS_VERSION);
  options.proxy_opts.type = GIT_PROXY_AUTO;
  options.update_fetchhead = 0;  // it would hold the URL
  options.callbacks.payload = &fetch;
  options.callbacks.credentials = offer_ssh_agent;
  options.callbacks.sideband_progress = [](const char*, int, void* it) { return note_fetch_progress(it); };
  options.callbacks.transfer_progress = [](const git_indexer_progress*, void* it) {
    return note_fetch_progress(it);
  };
  std::array<std::string, 2> rules{"+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"};
  std::array<char*, 2> pointers{rules[0].data(), rules[1].data()};
  const git_strarray refspecs{pointers.data(), pointers.size()};
  if (git_remote_fetch(remote.get(), &refspecs, &options, "fetch") < 0) return last_git_failure();

  git_buf branch{};
  if (git_remote_default_branch(&branch, remote.get()) == 0)
    git_repository_set_head(repository.get(), branch.ptr);
  git_buf_dispose(&branch);
  return "";
}

// The library knows only the place where the distribution that built it keeps certificates.
void trust_this_machines_certificates() {
  [[maybe_unused]] static const bool once = [] {
    for (const std::string& bundle :
         {variable("GIT_SSL_CAINFO").value_or(""), variable("SSL_CERT_FILE").value_or(""),
          std::string("/etc/pki/tls/certs/ca-bundle.crt"), std::string("/etc/ssl/ca-bundle.pem")}) {
      if (!fs::exists(bundle)) continue;
      return git_libgit2_opts(GIT_OPT_SET_SSL_CERT_LOCATIONS, bundle.c_str(), nullptr) == 0;
    }
    return false;
  }();
}

}  // namespace

bool is_remote_repository(std::string_view location) {
  static const RE2 form(R"(^([A-Za-z][\w+.-]*://|[\w.-]+@[\w.-]+:))");
  return RE2::PartialMatch(std::string(location), form);
}

fs::path mirror_folder(const std::string& url, const fs::path& cache) {
  start_libgit2();
  const fs::path folder = cache / cache_folder::repositories / mirror_key(url);
  if (fs::exists(folder)) return folder;
  const CacheWork work(cache);
  const fs::path draft = work.folder() / "mirror";
  if (!try_git(git_repository_init, draft.c_str(), 1U)) {
    throw Error(fmt::format("cannot make a repository in {}: {}", cache.string(), last_git_failure()));
  }
  mark_item(cache, cache_folder::repositories, mirror_key(url));
  // Another run may have been quicker.
  if (std::rename(draft.c_str(), folder.c_str()) != 0 && !fs::exists(folder)) {
    throw_errno("cannot write " + folder.string());
  }
  return folder;
}

void fetch_into_mirror(const std::string& url, const fs::path& cache) {
  const std::shared_ptr<MirrorFetch> fetch(
      new MirrorFetch{url, mirror_folder(url, cache),
                      FileLock::acquire(cache_lock_file(cache, mirror_key(url)), FileLock::Mode::exclusive)});
  remove_fetch_leftovers(fetch->folder);
  trust_this_machines_certificates();

  // The library's reads have no timeout and can't be interrupted, so they get a thread that we can walk away
  // from.
  std::packaged_task<std::string()> task([fetch] { return run_mirror_fetch(*fetch); });
  std::future<std::string> outcome = task.get_future();
  std::thread thread(std::move(task));
  const auto failure = [&](const std::string& cause) {
    return Error(
        fmt::format("cannot fetch {}: {}. If git can reach it, clone it and give --repo PACKAGE=PATH",
                    SecretMask().mask(url), cause));
  };
  try {
    while (outcome.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
      check_interrupt();
      if (monotonic_seconds() - fetch->last_heard > longest_git_silence)
        throw failure("the server went silent");
    }
  } catch (...) {
    fetch->abandoned = true;
    thread.detach();
    throw;
  }
  thread.join();
  if (const std::string cause = outcome.get(); !cause.empty()) throw failure(cause);
}

}  // namespace crashbisect::env
