// Recognises files that exist to hold credentials. Masking can't be trusted to find every value in those.
#pragma once

#include <string_view>

namespace crashbisect::report {

// By its usual name (.env, .netrc, id_rsa), or because it is a private key or a cloud account's key.
bool is_credential_file(std::string_view path, std::string_view content);

}  // namespace crashbisect::report
