find_package(nlohmann_json REQUIRED)
pkg_check_modules(dw REQUIRED IMPORTED_TARGET libdw)

harness_folder(inspect USES crash LIBRARIES PkgConfig::dw nlohmann_json::nlohmann_json)
