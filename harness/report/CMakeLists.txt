find_package(nlohmann_json REQUIRED)
find_package(yaml-cpp REQUIRED)

harness_folder(report USES store LIBRARIES PkgConfig::re2 nlohmann_json::nlohmann_json ${YAML_CPP_LIBRARIES})
