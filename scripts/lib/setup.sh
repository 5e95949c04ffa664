# shellcheck shell=bash
# What the scripts share: installing packages, and building. Source it from the root of the checkout.

LOCUS_CACHE=${LOCUS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/locus-dev}
export LOCUS_CACHE
# So that a second checkout builds from the compiler cache of the first.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
# The system's Python is the one that sees the distribution's python3-* packages.
export PYTHON=/usr/bin/python3

as_root() {
  if (($(id -u) == 0)); then "$@"; else sudo "$@"; fi
}

is_installed() {
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == *installed* &&
    $(dpkg-query -W -f '${db:Status-Status}' "$1") != *not-installed* ]]
}

# install_packages KIND...: installs what is missing of scripts/packages/KIND-*.txt.
# A line there names a package, or alternatives as "a|b".
install_packages() {
  local kind line name lines=() wanted=() names=()
  for kind in "$@"; do
    while read -r line; do
      for name in ${line//|/ }; do
        is_installed "$name" && continue 2
      done
      lines+=("$line")
    done < <(sed -E 's/#.*//; s/[[:space:]]//g; /^$/d' scripts/packages/"$kind"-*.txt | sort -u)
  done
  ((${#lines[@]} > 0)) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. Going on as if the like of these were installed: ${lines[*]}" >&2
    return 0
  fi

  as_root apt-get update -qq >&2
  for line in "${lines[@]}"; do
    read -ra names <<<"${line//|/ }"
    for name in "${names[@]}"; do
      if [[ $(LC_ALL=C apt-cache policy "$name") =~ Candidate:\ [0-9] ]]; then
        wanted+=("$name")
        continue 2
      fi
    done
    echo "This distribution has no package $line; going on without it." >&2
  done
  ((${#wanted[@]} > 0)) || return 0
  echo "Installing: ${wanted[*]}" >&2
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${wanted[@]}" >/dev/null
}

# conda_env NAME SPEC...: prints the prefix of a cached conda-forge environment, made if need be.
conda_env() (
  local prefix=$LOCUS_CACHE/$1
  shift
  mkdir -p "$LOCUS_CACHE"
  # Tests that run side by side may want the same environment.
  exec 9>"$LOCUS_CACHE/conda.lock"
  flock 9
  if [[ ! -e $prefix/.complete ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "micromamba is not installed, so $* cannot be had from conda-forge." >&2
      return 1
    fi
    rm -rf "$prefix"
    micromamba create -q -y -p "$prefix" -c conda-forge "$@" >&2 || return 1
    touch "$prefix/.complete"
  fi
  echo "$prefix"
)

# configure_tree DIR [CMAKE_ARG...]: a new tree is a unity build, which takes half the time.
configure_tree() {
  local dir=$1 first_time=()
  shift
  if [[ ! -e $dir/CMakeCache.txt ]]; then
    first_time=(-G Ninja -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0)
    if command -v ccache >/dev/null; then first_time+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache); fi
  fi
  if [[ ${CI:-} == true ]]; then first_time+=(-DLOCUS_WERROR=ON); fi
  cmake -S . -B "$dir" --log-level=WARNING "${first_time[@]}" "$@" >&2
}

# build_tree DIR [CMAKE_ARG...]
build_tree() {
  configure_tree "$@"
  cmake --build "$1" --parallel "$(nproc)" >&2
}
