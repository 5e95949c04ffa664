# shellcheck shell=bash
# Makes what a guest boots: Debian's kernel, a small initramfs, and a root of unpacked packages.
# Source it after cross.sh.

declare -A KERNELS=([amd64]=linux-image-amd64 [arm64]=linux-image-arm64 [armhf]=linux-image-armmp-lpae)
# The other architecture whose programs a kernel runs.
declare -A COMPAT=([amd64]=i386 [arm64]=armhf [armhf]="")
declare -A TOOLS=([amd64]="systemd python3-minimal" [arm64]="linux-perf default-jre-headless python3-minimal" [armhf]="linux-perf libc6-dbg")

# unpack_kernel ROOT ARCH: the kernel that the metapackage stands for today, and a few of its modules.
unpack_kernel() {
  local root=$1 arch=$2 package
  package=$(apt_for "$arch" apt-cache depends "${KERNELS[$arch]}" | grep -om1 'linux-image-[0-9][^ >]*')
  echo "Fetching for $arch: $package" >&2
  (cd "$root" && apt_for "$arch" apt-get download "$package" >&2)
  unpack_deb "$root/$package"_*.deb "$root" --wildcards './boot/vmlinuz-*' '*/modules.*' \
    '*/kernel/'{crypto,lib,fs,net/9p,drivers/virtio}
  rm "$root/$package"_*.deb
  PATH=$PATH:/usr/sbin depmod -b "$root" "$(basename "$root"/lib/modules/*)"
}

# make_initramfs GUEST: just enough to mount the root from the host.
make_initramfs() {
  local root=$1/root stage=$1/initramfs module number=10
  mkdir -p "$stage"/{modules,root}
  cp "$root/bin/busybox" tests/guests/init "$stage"
  while read -r module; do
    cp "$module" "$stage/modules/$((number++))-${module##*/}"
  done < <(PATH=$PATH:/usr/sbin modprobe -C /dev/null -d "$root" -S "$(basename "$root"/lib/modules/*)" \
    --show-depends -a virtio_pci 9pnet_virtio 9p | awk '$1 == "insmod" && !seen[$2]++ { print $2 }')
  (cd "$stage" && find . | cpio --quiet -o -H newc -R 0:0) >"$1/initramfs.cpio"
  rm -r "$stage"
}

# fill_guest GUEST ARCH
fill_guest() {
  local root=$1/root arch=$2 other tools
  read -ra tools <<<"${TOOLS[$arch]}"
  mkdir -p "$root"/{dev,proc,run,sys,tmp,host,opt/bin,usr/local}
  unpack_packages "$root" "$arch" busybox-static util-linux "${tools[@]}"
  # Only a test that asks for debug files gets them.
  if [[ -d $root/usr/lib/debug ]]; then mv "$root/usr/lib/debug" "$root/opt"; fi
  for other in ${COMPAT[$arch]} "$arch"; do
    make_sysroot "$other"
    cp -a --link --no-clobber "$SYSROOT"/usr/{lib,lib64} "$root/usr"
  done
  unpack_kernel "$root" "$arch"
  make_initramfs "$1"
}

# make_guest ARCH: leaves $LOCUS_CACHE/guests/ARCH.
make_guest() {
  local key
  key=$({ library_packages; cat /etc/debian_version scripts/lib/guests.sh tests/guests/init; } | sha256sum)
  cached "$LOCUS_CACHE/guests/$1" "$key" fill_guest "$1"
}
