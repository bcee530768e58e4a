harness_folder(recipe USES model LIBRARIES PkgConfig::re2)
