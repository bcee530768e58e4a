find_package(nlohmann_json REQUIRED)
find_package(LibArchive REQUIRED)

harness_folder(report USES store LIBRARIES LibArchive::LibArchive PkgConfig::re2 nlohmann_json::nlohmann_json)
