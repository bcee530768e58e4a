#include "report/privacy/credential_files.h"

#include <re2/re2.h>

namespace crashbisect::report {

bool is_credential_file(std::string_view path, std::string_view content) {
  static const RE2 usual_name(
      R"((?i)(?:^|/)(?:\.env(?:\.(?:local|dev|development|prod|production|staging|test))*|[\w.-]+\.env|\.envrc|[._]netrc|)"
      R"(\.pypirc|\.npmrc|\.pgpass|\.git-credentials|\.boto|\.s3cfg|kaggle\.json|kubeconfig|id_(?:rsa|dsa|ecdsa|ed25519)|)"
      R"((?:[\w-]*[_.-])?(?:credentials|secrets?)(?:\.(?:json|ya?ml|toml|ini|txt))?|[^/]+\.(?:p12|pfx|jks|keytab))$|)"
      R"((?:^|/)\.(?:aws|ssh|kube|docker|azure)/)");
  static const RE2 key_file(
      R"re(^\s*-----BEGIN [A-Z ]*PRIVATE KEY-----|^\s*\{[^{]*"type":\s*"(?:service_account|authorized_user)")re",
      RE2::Latin1);
  return RE2::PartialMatch({path.data(), path.size()}, usual_name) ||
         RE2::PartialMatch({content.data(), content.size()}, key_file);
}

}  // namespace crashbisect::report
