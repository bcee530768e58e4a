find_package(nlohmann_json REQUIRED)
find_package(CURL REQUIRED)
find_package(LibArchive REQUIRED)
pkg_check_modules(git2 REQUIRED IMPORTED_TARGET libgit2)

harness_folder(env USES model LIBRARIES CURL::libcurl LibArchive::LibArchive PkgConfig::git2 PkgConfig::re2
                                        nlohmann_json::nlohmann_json)
