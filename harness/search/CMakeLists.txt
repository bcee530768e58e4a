harness_folder(search USES model)
# The simulations that test it are too slow without optimization.
target_compile_options(search PRIVATE -O2)
