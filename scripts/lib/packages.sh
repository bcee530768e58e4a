# shellcheck shell=bash disable=SC2034
# The Debian packages that each script needs.

build_packages=(
  g++ cmake ninja-build pkg-config ca-certificates python3 python3-venv
  libboost-dev libboost-filesystem-dev libyaml-cpp-dev libfmt-dev libgit2-dev libsqlitecpp-dev libsqlite3-dev
  libcli11-dev nlohmann-json3-dev libre2-dev libcurl4-openssl-dev libssl-dev libdw-dev libarchive-dev
  libtomlplusplus-dev
)

# The same from conda-forge, for a machine on which the above can't be installed.
conda_build_packages=(
  gcc_linux-ARCH=14 gxx_linux-ARCH=14 sysroot_linux-ARCH=2.28 cmake ninja pkg-config
  libboost-devel yaml-cpp fmt libgit2 sqlitecpp libsqlite cli11 nlohmann_json re2 libcurl openssl elfutils libarchive
  tomlplusplus zlib xz bzip2 zstd uv python
)

test_packages=(
  libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev python3-dev git
)

lint_packages=(clang-16 clang-format-16 clang-tidy-16 shellcheck)

browser_packages=(chromium fonts-dejavu-core)

bench_packages=(gdb)

# Install these with need_slurm of slurm.sh, which keeps their services from starting.
slurm_packages=(slurmctld slurmd slurm-client munge iproute2)

fuzz_packages=(clang-16 libclang-rt-16-dev)
