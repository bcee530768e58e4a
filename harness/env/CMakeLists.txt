find_package(nlohmann_json REQUIRED)
find_package(CURL REQUIRED)
pkg_check_modules(git2 REQUIRED IMPORTED_TARGET libgit2)

harness_folder(env USES model LIBRARIES CURL::libcurl PkgConfig::git2 PkgConfig::re2 nlohmann_json::nlohmann_json)
