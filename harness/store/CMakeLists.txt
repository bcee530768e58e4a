find_package(SQLite3 REQUIRED)
find_library(SQLITECPP_LIBRARY SQLiteCpp REQUIRED)

harness_folder(store USES model LIBRARIES ${SQLITECPP_LIBRARY} SQLite::SQLite3)
