find_package(nlohmann_json REQUIRED)

harness_folder(model USES base LIBRARIES nlohmann_json::nlohmann_json PkgConfig::re2)
