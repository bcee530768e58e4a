# Millions of simulated trials pass through this file.
set_source_files_properties(search/simulator.cc PROPERTIES COMPILE_OPTIONS -O2 SKIP_UNITY_BUILD_INCLUSION ON)
