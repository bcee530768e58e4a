find_package(nlohmann_json REQUIRED)
find_package(CURL REQUIRED)
find_package(LibArchive REQUIRED)
find_path(TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h REQUIRED)
pkg_check_modules(git2 REQUIRED IMPORTED_TARGET libgit2)

harness_folder(env USES model LIBRARIES CURL::libcurl LibArchive::LibArchive PkgConfig::git2 PkgConfig::re2
                                        nlohmann_json::nlohmann_json)
target_include_directories(env SYSTEM PRIVATE ${TOMLPLUSPLUS_INCLUDE_DIR})
