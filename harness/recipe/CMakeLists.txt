find_package(yaml-cpp REQUIRED)

harness_folder(recipe USES model LIBRARIES ${YAML_CPP_LIBRARIES} PkgConfig::re2)
