# What each project's bug report form asks about the environment.
#
# packages  a pattern for the whole names of the project's packages
# field     the form's name for it; left out if the form has a field for each line
# command   prints the project's own, longer dump
# lines     may hold {python}, {os}, {kernel}, {libc}, {cpu}, {gpus} and {gpu_driver}, and {version:PATTERN} of the
#           first package that fits. A line with a value that isn't known is left out.
# listing   a line for each installed package that fits `listed`, with its {name} and {version}

- project: JAX
  packages: jax|jaxlib|jax-cuda.*|jax-rocm.*
  field: System info
  command: python -c "import jax; jax.print_environment_info()"
  lines:
    - "jax:    {version:jax}"
    - "jaxlib: {version:jaxlib}"
    - "numpy:  {version:numpy}"
    - "python: {python}"
    - "platform: {os}"
    - "kernel: {kernel}"
    - "GPUs: {gpus}"
    - "GPU driver: {gpu_driver}"
  listed: jax-(cuda|rocm).*|libtpu.*
  listing: "{name}: {version}"

- project: PyTorch
  packages: torch|pytorch
  field: Versions
  command: python -m torch.utils.collect_env
  lines:
    - "PyTorch version: {version:torch|pytorch}"
    - "OS: {os}"
    - "Libc version: {libc}"
    - "Python version: {python}"
    - "Kernel: {kernel}"
    - "GPU models and configuration: {gpus}"
    - "Nvidia driver version: {gpu_driver}"
    - "CPU: {cpu}"
    - "Versions of relevant libraries:"
  listed: .*torch.*|numpy|.*triton.*|onnx.*|optree|mkl.*|nvidia-.*
  listing: "{name}=={version}"

- project: TensorFlow
  packages: tensorflow(-cpu|-gpu|-base)?|tf-nightly.*
  command: python -c "import tensorflow as tf; print(tf.version.GIT_VERSION, tf.version.VERSION)"
  lines:
    - "TensorFlow version: {version:tensorflow(-cpu|-gpu|-base)?|tf-nightly.*}"
    - "OS platform and distribution: {os}"
    - "Python version: {python}"
    - "CUDA version: {version:nvidia-cuda-runtime.*|cudatoolkit|cuda-version}"
    - "cuDNN version: {version:nvidia-cudnn-cu.*|cudnn}"
    - "GPU model: {gpus}"

- project: NumPy
  packages: numpy
  field: Python and NumPy Versions
  command: python -c "import sys, numpy; print(numpy.__version__); print(sys.version); numpy.show_runtime()"
  lines:
    - "numpy: {version:numpy}"
    - "python: {python}"
    - "platform: {os}"
    - "kernel: {kernel}"
    - "CPU: {cpu}"
  listed: libopenblas|mkl|threadpoolctl
  listing: "{name}: {version}"

- project: pandas
  packages: pandas
  field: Installed Versions
  command: python -c "import pandas; pandas.show_versions()"
  lines:
    - "INSTALLED VERSIONS"
    - "------------------"
    - "python : {python}"
    - "OS : {os}"
    - "OS-release : {kernel}"
    - "processor : {cpu}"
    - "pandas : {version:pandas}"
  listed: "numpy|pytz|python-dateutil|tzdata|pip|setuptools|cython|bottleneck|numba|numexpr|pyarrow|fastparquet|\
    scipy|tables|xarray|matplotlib|lxml|openpyxl|sqlalchemy|fsspec"
  listing: "{name} : {version}"

- project: Arrow
  packages: pyarrow(-core)?|libarrow|arrow-cpp
  field: Describe the bug
  lines:
    - "Component: Python"
    - "pyarrow: {version:pyarrow}"
    - "Python: {python}"
    - "Platform: {os}"
    - "Libc: {libc}"
    - "CPU: {cpu}"
  listed: numpy|pandas
  listing: "{name}: {version}"
