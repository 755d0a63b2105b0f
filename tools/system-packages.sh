#!/bin/sh
# Installs the Debian or Ubuntu packages that a job needs and this machine lacks.
# Usage: system-packages.sh build|test|cross|install|system
set -eu

case "$1" in
build)
    packages=""
    "${PYTHON:-python3}" -c 'import ensurepip' 2>/dev/null || packages="python3-venv"
    headers=$("${PYTHON:-python3}" -c 'import sysconfig; print(sysconfig.get_path("include"))')
    [ -e "$headers/Python.h" ] || packages="$packages python3-dev"
    command -v cc >/dev/null || packages="$packages gcc libc6-dev"
    ;;
test)
    packages="mosquitto iproute2 openssl glib-networking ffmpeg systemd
        pkg-config libgirepository1.0-dev libcairo2-dev
        gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-bad
        gstreamer1.0-plugins-ugly gstreamer1.0-libav
        gir1.2-gstreamer-1.0 gir1.2-gst-plugins-base-1.0 gir1.2-gst-rtsp-server-1.0"
    command -v chromium >/dev/null || packages="$packages chromium"
    ;;
cross)
    packages="mmdebstrap debian-archive-keyring qemu-user
        binutils-aarch64-linux-gnu binutils-arm-linux-gnueabihf"
    ;;
install)
    packages="systemd-container"
    ;;
system)
    packages="qemu-system-arm e2fsprogs kmod cpio"
    ;;
*)
    echo "unknown job: $1" >&2
    exit 2
    ;;
esac

missing=""
for package in $packages; do
    status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
    [ "$status" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "No apt-get here. This job needs what Debian calls:$missing" >&2
    exit 0
fi
echo "Installing system packages:$missing"
[ "$(id -u)" = 0 ] && sudo="" || sudo="sudo"
$sudo apt-get update -qq
# shellcheck disable=SC2086  # one word per package
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
