# shellcheck shell=bash
# What the viewer's tests and benchmark share. Source it after setup.sh.

# Installs Node.js and the packages of viewer/package-lock.json.
install_viewer_modules() {
  if ! command -v npm >/dev/null; then install_packages node; fi
  if [[ ! viewer/node_modules/.package-lock.json -nt viewer/package-lock.json ]]; then
    (cd viewer && npm ci --ignore-scripts --no-audit --no-fund >&2)
  fi
}

# Installs those and the browsers, and bundles viewer/test for Node.js.
prepare_viewer_checks() {
  install_packages build test viewer
  install_viewer_modules
  esbuild viewer/test/{viewer.test,timing}.ts --bundle --platform=node --format=esm --external:playwright-core \
    --log-level=warning --outdir=viewer/build
}
