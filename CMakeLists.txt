cmake_minimum_required(VERSION 3.22)
project(crashbisect VERSION 1.0.0 LANGUAGES C CXX)

option(CRASHBISECT_TESTS "Build the tests and benchmarks" OFF)
option(CRASHBISECT_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
# Headers are most of the compile time, so each folder is one translation unit unless told otherwise.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

add_compile_options(-Wall -Wextra $<$<BOOL:${CRASHBISECT_WERROR}>:-Werror>)
# g++ 12 reports overlaps inside std::string that can't happen (GCC bug 105329).
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>)
# g++ 13 and later warn of any function that returns a reference and is given a temporary.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-dangling-reference>)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
include(cmake/Folder.cmake)

foreach(folder base packaging model recipe crash inspect search env trial store plan engine workflow report cli)
  add_subdirectory(harness/${folder})
endforeach()

include(GNUInstallDirs)
if(SKBUILD)
  install(TARGETS crashbisect DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS crashbisect)
  install(FILES docs/recipe.schema.json DESTINATION ${CMAKE_INSTALL_DATADIR}/crashbisect)
endif()

if(CRASHBISECT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
