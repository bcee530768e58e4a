pkg_check_modules(sqlite3 REQUIRED IMPORTED_TARGET sqlite3)
find_library(SQLITECPP_LIBRARY SQLiteCpp REQUIRED)

harness_folder(store USES model LIBRARIES ${SQLITECPP_LIBRARY} PkgConfig::sqlite3)
