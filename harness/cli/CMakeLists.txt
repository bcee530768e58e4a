find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)

harness_folder(cli USES recipe engine report LIBRARIES CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(crashbisect main.cc)
target_link_libraries(crashbisect PRIVATE cli)
set_target_properties(crashbisect PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
