add_executable(trial_worker ${CMAKE_CURRENT_LIST_DIR}/programs/worker.cc)
target_link_libraries(trial_worker PRIVATE trial)

# Its faults are the point, so neither a sanitizer nor the optimizer may change them.
add_executable(trial_crasher ${CMAKE_CURRENT_LIST_DIR}/programs/crasher.c)
target_compile_options(trial_crasher PRIVATE -O0 -fno-sanitize=all)
target_link_options(trial_crasher PRIVATE -fno-sanitize=all -Wl,--build-id)
target_link_libraries(trial_crasher PRIVATE Threads::Threads)

# The system's own, before any version manager's shim.
find_program(TRIAL_PYTHON python3 HINTS /usr/bin REQUIRED)

add_dependencies(trial_test trial_worker trial_crasher)
target_compile_definitions(
  trial_test PRIVATE TRIAL_WORKER="$<TARGET_FILE:trial_worker>" TRIAL_CRASHER="$<TARGET_FILE:trial_crasher>"
                     TRIAL_PYTHON="${TRIAL_PYTHON}")

add_executable(trial_allocating ${CMAKE_CURRENT_LIST_DIR}/programs/allocating.c)
target_compile_options(trial_allocating PRIVATE -O0 -fno-builtin -fno-sanitize=all)
target_link_options(trial_allocating PRIVATE -fno-sanitize=all)
target_link_libraries(trial_allocating PRIVATE Threads::Threads)
add_dependencies(trial_test trial_allocating)
target_compile_definitions(trial_test PRIVATE TRIAL_ALLOCATING="$<TARGET_FILE:trial_allocating>")

# Optimized and without frame pointers, as a wheel's libraries are.
add_library(trial_faulty MODULE ${CMAKE_CURRENT_LIST_DIR}/programs/faulty.c)
target_compile_options(trial_faulty PRIVATE -O1 -fomit-frame-pointer -fno-builtin -fno-sanitize=all -w)
target_link_options(trial_faulty PRIVATE -fno-sanitize=all)
target_link_libraries(trial_faulty PRIVATE Threads::Threads)
add_dependencies(trial_test trial_faulty)
target_compile_definitions(trial_test PRIVATE TRIAL_FAULTY="$<TARGET_FILE:trial_faulty>")
