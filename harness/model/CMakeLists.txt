find_package(nlohmann_json REQUIRED)

harness_folder(model USES packaging LIBRARIES nlohmann_json::nlohmann_json PkgConfig::re2)
