"""Telling this machine's own disks from mounts that other machines can write to."""

import os
from pathlib import PurePath

import psutil

# Any other kind is taken to be shared, which costs a copy and never a crash.
OWN_DISKS = frozenset(
    "apfs bcachefs btrfs erofs exfat ext2 ext3 ext4 f2fs fuseblk hfs jfs ntfs ntfs3 overlay ramfs squashfs tmpfs "
    "vfat xfs zfs".split()
)


def is_on_own_disk(location: str | os.PathLike[str]) -> bool:
    """There, an open file outlasts its deletion. Over NFS it goes, and touching a mapping of it raises SIGBUS."""
    if not os.path.isabs(location):
        return False
    path = PurePath(os.path.realpath(location))
    kinds = {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((kinds[str(above)] for above in (path, *path.parents) if str(above) in kinds), None) in OWN_DISKS
