harness_folder(packaging USES base LIBRARIES PkgConfig::re2)
