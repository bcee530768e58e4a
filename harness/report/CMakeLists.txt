find_package(nlohmann_json REQUIRED)

harness_folder(report USES store LIBRARIES PkgConfig::re2 nlohmann_json::nlohmann_json)
