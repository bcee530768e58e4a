#include "env/git/handles.h"

#include "base/error.h"
#include "base/secrets.h"
#include "base/text.h"

namespace crashbisect::env {

void start_libgit2() {
  static const int started = git_libgit2_init();
  if (started < 0) throw Error("cannot start libgit2: " + last_git_failure());
}

std::string last_git_failure() {
  const git_error* error = git_error_last();
  return error && error->message ? SecretMask().mask(printable(trim(error->message))) : "unknown failure";
}

std::string git_id_text(const git_oid& id) { return git_oid_tostr_s(&id); }

}  // namespace crashbisect::env
