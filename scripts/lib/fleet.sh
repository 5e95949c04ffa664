# shellcheck shell=bash
# What the fleet's tests and benchmark share. Source it after setup.sh.

# Unpacks Debian's ClickHouse server into the cache.
prepare_clickhouse() (
  install_packages fleet
  local folder=$LOCUS_CACHE/clickhouse
  [[ ! -x $folder/usr/sbin/clickhouse-server ]] || return 0
  mkdir -p "$folder"
  cd "$folder" || return
  as_root apt-get update -qq >&2
  apt-get download -qq -oAPT::Sandbox::User="$(id -un)" clickhouse-server
  dpkg-deb -x clickhouse-server_*.deb .
)
