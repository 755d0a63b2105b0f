"""A bootable arm64 Debian, built on the host without running any of its programs."""

import shutil
from pathlib import Path

from tools.paths import get_cached_directory, run_command, run_module
from tools.sysroots import DEBIAN_KEYS

PACKAGES = [
    *("base-files", "base-passwd", "coreutils", "dash", "dpkg", "findutils", "grep", "sed"),
    *("libc-bin", "login", "passwd", "mount", "util-linux", "kmod", "busybox-static"),
    *("linux-image-arm64", "systemd-sysv", "udev", "dbus", "qemu-guest-agent", "v4l-utils"),
    # As on a board whose system has them. The installer adds OpenCV and the rest from the bundle.
    *("python3", "python3-numpy", "python3-scipy", "python3-yaml", "python3-skimage"),
]
BOOT_MODULES = ["virtio_pci", "virtio_blk", "crc32c_generic", "ext4"]
INIT_SCRIPT = f"""#!/busybox sh
/busybox mkdir -p /dev /root
/busybox mount -t devtmpfs none /dev
/busybox modprobe -a {" ".join(BOOT_MODULES)}
/busybox mount -t ext4 /dev/vda /root
exec /busybox switch_root /root /sbin/init
"""
# What the packages' maintainer scripts would have done, and the guest's own configuration.
SETUP_SCRIPT = """
cp usr/share/base-passwd/passwd.master etc/passwd
cp usr/share/base-passwd/group.master etc/group
for library in blas lapack; do ln -s $library/lib$library.so.3 usr/lib/aarch64-linux-gnu/; done
mkdir -p mnt/host usr/local/bin var/log/journal
echo 0123456789abcdef0123456789abcdef > etc/machine-id
echo '127.0.0.1 localhost' > etc/hosts
echo 'host /mnt/host 9p trans=virtio,ro,msize=512000 0 0' > etc/fstab
echo vivid > etc/modules-load.d/camera.conf
mkdir -p etc/modprobe.d
echo 'options vivid n_devs=2 node_types=1,1 multiplanar=1,2' > etc/modprobe.d/camera.conf
for unit in getty.target serial-getty@.service; do ln -s /dev/null etc/systemd/system/$unit; done
"""


def get_boot_directory():
    """Returns a cached directory with the files `kernel`, `initramfs` and `disk`."""
    cache_key = PACKAGES, INIT_SCRIPT, SETUP_SCRIPT
    return get_cached_directory("system-image", cache_key, create_boot_files)


def create_boot_files(directory):
    root = directory / "root"
    packages = get_cached_directory("system-packages", PACKAGES, extract_packages)
    run_command("cp", "--archive", packages, root)
    run_command("sh", "-ec", f'cd "$0"; {SETUP_SCRIPT}', root)
    [kernel] = root.glob("boot/vmlinuz-*")
    shutil.copy(kernel, directory / "kernel")
    create_initramfs(root, kernel.name.removeprefix("vmlinuz-"), directory / "initramfs")
    run_command("/sbin/mke2fs", "-q", "-t", "ext4", "-d", root, directory / "disk", "4G")
    shutil.rmtree(root)


def extract_packages(root):
    run_command(
        *("mmdebstrap", "--variant=extract", "--mode=chrootless", "--architectures=arm64"),
        f"--keyring={DEBIAN_KEYS}",
        f"--include={','.join(PACKAGES)}",
        '--setup-hook=for d in bin sbin lib; do mkdir -p "$1/usr/$d"; ln -s "usr/$d" "$1"; done',
        "bookworm",
        root,
    )
    [modules] = root.glob("lib/modules/*")
    run_command("/sbin/depmod", "--basedir", root, modules.name)
    # Compiling is slow under emulation, and bytecode does not depend on the processor.
    libraries = [root / "usr/lib/python3.11", root / "usr/lib/python3"]
    run_module(
        *("uv", "run", "--no-project", "--python=3.11", "python", "-m", "compileall"),
        *("-q", "-x", "/tests?/", "-s", root, "-p", "/", *libraries),
    )


def create_initramfs(root, kernel_version, output_path):
    directory = output_path.with_suffix(".d")
    dependencies = run_command(
        *("/sbin/modprobe", "--dirname", root, "--set-version", kernel_version),
        *("--show-depends", "--all", *BOOT_MODULES),
    )
    modules = {Path(word) for word in dependencies.split() if word.endswith(".ko")}
    for path in [*modules, root / "lib/modules" / kernel_version / "modules.dep"]:
        (directory / path.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, directory / path.relative_to(root))
    shutil.copy(root / "bin/busybox", directory)
    (directory / "init").write_text(INIT_SCRIPT)
    (directory / "init").chmod(0o755)
    archive = 'cd "$0"; find . | cpio --quiet --create --format=newc > "$1"'
    run_command("sh", "-ec", archive, directory, output_path)
    shutil.rmtree(directory)
