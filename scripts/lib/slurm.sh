# shellcheck shell=bash
# Slurm for the tests, which start daemons of their own. Source it after setup.sh.

# Debian starts and enables a daemon as it installs it. This leaves the machine's services as they were.
need_slurm() (
  policy=/usr/sbin/policy-rc.d
  new_services=()
  for service in munge slurmctld slurmd; do
    [ -e "/usr/sbin/${service/munge/munged}" ] || new_services+=("$service")
  done
  if [ "${#new_services[@]}" -gt 0 ] && [ ! -e "$policy" ] && command -v dpkg-query >/dev/null; then
    trap 'as_root rm -f "$policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' | as_root tee "$policy" >/dev/null
    as_root chmod +x "$policy"
  fi
  # shellcheck disable=SC2154
  need_packages "${slurm_packages[@]}"
  if [ "${#new_services[@]}" -gt 0 ] && [ -d /run/systemd/system ] && command -v dpkg-query >/dev/null; then
    as_root systemctl disable --quiet "${new_services[@]}"
  fi
)
