find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

add_custom_target(unit_tests)

# One test program for each folder of harness/. A folder's extra.cmake may add the programs that it drives.
foreach(folder base packaging model recipe crash inspect search env trial store plan stages engine report cli)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(sources)
    add_executable(${folder}_test ${sources})
    target_include_directories(${folder}_test PRIVATE ${folder})
    target_link_libraries(${folder}_test PRIVATE ${folder} GTest::gmock GTest::gtest_main ${RAPIDCHECK_LIBRARY})
    target_compile_definitions(${folder}_test PRIVATE TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
    # Optimizing test bodies costs more time than it saves.
    target_compile_options(${folder}_test PRIVATE -O0)
    add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
    add_dependencies(unit_tests ${folder}_test)
    include(${CMAKE_CURRENT_SOURCE_DIR}/${folder}/extra.cmake OPTIONAL)
  endif()
endforeach()
# These simulate thousands of searches, so they start first.
set_tests_properties(engine search PROPERTIES COST 100)

# Benchmarks and fuzz targets link the folder that their name begins with, and are built only on request.
file(GLOB programs CONFIGURE_DEPENDS bench/*_bench.cc fuzz/*_fuzz.cc)
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  string(REGEX MATCH "^[a-z]+" folder ${name})
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE ${folder})
  target_compile_definitions(${name} PRIVATE TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
  if(name MATCHES "_fuzz$")
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(${name} PRIVATE benchmark::benchmark)
  endif()
endforeach()
