#!/bin/sh
# Installs edgetrack from the bundle that holds this script, as a service that starts at boot.
set -eu
umask 022

HERE=$(cd "$(dirname "$0")" && pwd)
PREFIX=/opt/edgetrack
CONFIG=/etc/edgetrack/edgetrack.toml
STREAM_PASSWORD=/etc/edgetrack/stream-password
UNIT=/etc/systemd/system/edgetrack.service
COMMAND=/usr/local/bin/edgetrack
GSTREAMER="python3-gi gir1.2-gst-plugins-base-1.0 gstreamer1.0-plugins-base"

print_usage() {
    cat <<END
Usage: sudo $0 [--camera picam|jetson|usb|rtsp] [--drone] [--python PATH]
       sudo $0 --uninstall [--purge]

Run it again, from a newer bundle, to upgrade. $CONFIG is kept.
  --camera     the type of camera to set up; the default is the board's own
  --drone      also set up MAVLink and the video stream
  --python     the interpreter to use, 3.10 or newer; the default is /usr/bin/python3
  --uninstall  remove the program and the service
  --purge      with --uninstall, remove the config, the recordings and the user too
END
}

exit_with_error() {
    echo "install.sh: $*" >&2
    exit 1
}

systemd_is_running() {
    [ -d /run/systemd/system ]
}

# Fails, and names what is missing, on a board with no network.
apt_install() {
    missing=""
    for package in "$@"; do
        status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
        [ "$status" = installed ] || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    echo "Installing from the system's archive:$missing"
    # shellcheck disable=SC2086  # one word a package
    apt-get update -qq -o APT::Update::Error-Mode=any &&
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing &&
        return 0
    echo "install.sh: still missing; with a network, run: sudo apt-get install$missing" >&2
    return 1
}

# pip picks wheels by the interpreter's ABI, so a 32-bit system on a 64-bit kernel gets armv7l.
pip_install() {
    pip=$(find "$HERE/wheels" -name 'pip-*.whl' | sort -V | tail -n 1)
    "$new_venv/bin/python" -I "$pip/pip" --isolated --no-cache-dir install --quiet --no-compile \
        --no-index --find-links "$HERE/wheels" --root-user-action ignore --no-warn-conflicts "$@"
}

has_bundled_wheel() {
    pip_install --dry-run --no-deps --ignore-installed "$1" >/dev/null 2>&1
}

can_import() {
    "$new_venv/bin/python" -I -c "import $1
assert tuple(map(int, $1.__version__.split('.')[:2])) >= ($2)" 2>/dev/null
}

# Arguments: module, oldest version, name on PyPI, name in apt.
# The system's own copy is used if it is recent enough. It is never replaced, since other programs
# rely on it.
install_dependency() {
    if can_import "$1" "$2"; then
        echo "Using the system's $1"
    elif has_bundled_wheel "$3"; then
        pip_install --upgrade "$3"
    else
        apt_install "$4"
    fi
}

# The service cannot write bytecode. pip would also compile 40 MB of unused MAVLink dialects.
compile_bytecode() {
    "$new_venv/bin/python" -I -m compileall -qq -j 0 \
        -x '/tests/|/pymavlink/dialects/v(?!20/common\.)' "$new_venv/lib" || true
}

# Installs into a new directory, so that a failed upgrade leaves the old version running.
install_program() {
    mkdir -p $PREFIX
    new_venv=$(mktemp -d $PREFIX/venv.XXXXXX)
    trap 'rm -rf "$new_venv"; rmdir --ignore-fail-on-non-empty $PREFIX' EXIT
    trap 'exit 1' HUP INT TERM
    chmod 755 "$new_venv"
    "$python" -m venv --without-pip --system-site-packages "$new_venv"
    abi=$("$python" -c 'import sysconfig; print(sysconfig.get_config_var("SOABI"))')
    pip_error="pip failed. If it found no wheel, this bundle is not for $abi on $(uname -m)"
    pip_install --ignore-installed --no-deps edgetrack || exit_with_error "$pip_error"
    pip_install --ignore-installed --requirement "$HERE/requirements.txt" || exit_with_error "$pip_error"
    install_dependency numpy 1,24 numpy python3-numpy
    install_dependency scipy 1,8 scipy python3-scipy
    install_dependency yaml 5,4 pyyaml python3-yaml
    install_dependency cv2 4,6 opencv-python-headless python3-opencv
    install_dependency skimage 0,19 scikit-image python3-skimage || echo "Only the method oot needs it." >&2
    compile_bytecode
    "$new_venv/bin/python" -I -c 'import av, cv2, edgetrack; edgetrack.Tracker()'
    # Exit code 2 is an invalid config. 1 is a transient error, such as an unplugged camera.
    [ ! -e $CONFIG ] || "$new_venv/bin/edgetrack" run --config $CONFIG --check || [ $? = 1 ] ||
        exit_with_error "the new version cannot use $CONFIG; nothing was changed"

    trap - EXIT
    ln -sfn "$new_venv" $PREFIX/current
    mkdir -p "$(dirname $COMMAND)"
    ln -sfn $PREFIX/current/bin/edgetrack $COMMAND
}

install_camera_packages() {
    case $camera in
    picam) packages="$GSTREAMER gstreamer1.0-libcamera" ;;
    jetson) packages="$GSTREAMER" ;;
    *) packages="" ;;
    esac
    # shellcheck disable=SC2086  # one word a package
    apt_install $packages || echo "The camera will not open until then." >&2
}

install_stream_packages() {
    packages="$GSTREAMER gstreamer1.0-plugins-good gir1.2-gst-rtsp-server-1.0"
    "$new_venv/bin/python" -I -c 'import av; av.Codec("libx264", "w")' 2>/dev/null ||
        packages="$packages gstreamer1.0-plugins-ugly"
    # shellcheck disable=SC2086  # one word a package
    apt_install $packages || echo "A config with a stream will not start until then." >&2
}

print_initial_config() {
    if $drone; then
        sed "s|^source = .*|$(grep '^source = ' "$HERE/configs/$camera.toml")|" "$HERE/configs/drone.toml"
    else
        cat "$HERE/configs/$camera.toml"
    fi
}

# An existing password is kept, so that an upgrade locks no client out.
create_stream_password() {
    [ ! -s $STREAM_PASSWORD ] || return 0
    install -D -m 640 -g edgetrack /dev/null $STREAM_PASSWORD
    "$python" -c 'import secrets; print(secrets.token_hex(16))' >$STREAM_PASSWORD
}

# NVIDIA runs a login console on the header's UART, which would consume the autopilot's bytes.
disable_serial_console() {
    systemctl --quiet is-enabled nvgetty 2>/dev/null || return 0
    echo "Disabling nvgetty, the login console on the header's UART"
    systemctl --quiet disable nvgetty
    ! systemd_is_running || systemctl stop nvgetty
}

install_service() {
    id edgetrack >/dev/null 2>&1 ||
        useradd --system --user-group --home-dir /var/lib/edgetrack --shell /usr/sbin/nologin edgetrack
    # For servos. A unit that names a group which the system lacks does not start.
    for group in i2c gpio; do
        ! getent group $group >/dev/null || usermod --append --groups $group edgetrack
    done
    if [ -e $CONFIG ]; then
        echo "Keeping $CONFIG"
    else
        # Not world-readable: a camera's URL may hold its password.
        install -D -m 640 -g edgetrack /dev/null $CONFIG
        print_initial_config >$CONFIG
    fi
    if $drone; then
        create_stream_password
        disable_serial_console
        grep -q '^stream_password_file' $CONFIG ||
            echo "To protect the stream, copy the two password keys of configs/drone.toml to $CONFIG." >&2
    fi
    install -D -m 644 "$HERE/edgetrack.service" $UNIT
    if [ -e /etc/nv_tegra_release ]; then
        install -D -m 644 "$HERE/jetson.conf" $UNIT.d/jetson.conf
        ! getent group render >/dev/null || usermod --append --groups render edgetrack
    fi
    systemctl --quiet enable edgetrack
    if systemd_is_running; then
        systemctl daemon-reload
        systemctl restart edgetrack 2>/dev/null ||
            echo "The service keeps trying to start. Is the camera there? journalctl -u edgetrack" >&2
    fi
}

remove_old_versions() {
    for directory in "$PREFIX"/venv.*; do
        [ "$directory" = "$new_venv" ] || rm -rf "$directory"
    done
}

uninstall() {
    if [ -e $UNIT ]; then
        ! systemd_is_running || systemctl stop edgetrack
        systemctl --quiet disable edgetrack
    fi
    rm -rf $PREFIX $COMMAND $UNIT $UNIT.d/jetson.conf /var/cache/edgetrack
    if $purge; then
        rm -rf /etc/edgetrack /var/lib/edgetrack $UNIT.d
        ! id edgetrack >/dev/null 2>&1 || userdel edgetrack
        echo "Removed edgetrack, its config and its data."
    else
        echo "Removed edgetrack. /etc/edgetrack and /var/lib/edgetrack remain; --purge removes them."
    fi
    ! systemd_is_running || systemctl daemon-reload
}

camera="" python="" drone=false uninstall=false purge=false
while [ $# -gt 0 ]; do
    case $1 in
    --camera) camera=${2:?needs one of picam, jetson, usb and rtsp} && shift ;;
    --python) python=${2:?needs the path of an interpreter} && shift ;;
    --drone) drone=true ;;
    --uninstall) uninstall=true ;;
    --purge) purge=true ;;
    -h | --help) print_usage && exit 0 ;;
    *) print_usage >&2 && exit 2 ;;
    esac
    shift
done
case $camera in
"" | picam | jetson | usb | rtsp) ;;
*) exit_with_error "--camera takes picam, jetson, usb or rtsp, not '$camera'" ;;
esac
! $purge || $uninstall || exit_with_error "--purge goes with --uninstall"
$uninstall || [ -d "$HERE/wheels" ] || exit_with_error "run the copy in a bundle, which 'make bundle' makes"
[ "$(id -u)" = 0 ] || exit_with_error "run it as root: sudo $0"

if $uninstall; then
    uninstall
    exit
fi

# An upgrade stays with the interpreter that the first install chose.
python=${python:-$(realpath -eq $PREFIX/current/bin/python || echo /usr/bin/python3)}
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
    exit_with_error "$python is not Python 3.10 or newer: name one with --python"
case $(realpath "$(command -v "$python")") in
/home/* | /root/*) exit_with_error "the service cannot read home directories: install $python under /opt or /usr" ;;
esac
[ -n "$camera" ] || [ -e $CONFIG ] || camera=$(cat "$HERE/default-camera")

install_program
[ -z "$camera" ] || install_camera_packages
! $drone || install_stream_packages
install_service
remove_old_versions
echo "edgetrack is installed and starts at boot. Its config is $CONFIG."
"$new_venv/bin/edgetrack" doctor 2>/dev/null | grep -A1 '^lacks *memory cap' >&2 || true
echo "Next: edgetrack doctor, and edgetrack listen udp://127.0.0.1:5005"
