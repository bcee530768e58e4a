harness_folder(crash USES model LIBRARIES PkgConfig::re2)
