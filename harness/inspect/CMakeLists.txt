pkg_check_modules(dw REQUIRED IMPORTED_TARGET libdw)

harness_folder(inspect USES crash LIBRARIES PkgConfig::dw)
