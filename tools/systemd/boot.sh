#!/bin/bash
# Boots this machine's systemd as PID 1 of new namespaces, runs a script there as root, and stops.
#
#   sudo tools/systemd/boot.sh PYTHON [SCRIPT]
#
# PYTHON is an interpreter that has streamspk's dependencies. SCRIPT, by default check.sh, is a
# path in this checkout, which it sees as /opt/src. The root is a throwaway overlay of /, and the
# only network is a loopback of its own: the machine's services, users and files stay as they are.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)

if [ "${1:-}" != --inside ]; then
    python=${1:?give the path of a Python that has the dependencies}
    work=$(mktemp -d)
    group=$(findmnt -n -f -t cgroup2 -o TARGET)/streamspk-boot-$$
    mkdir "$group"
    unshare_in_group() {
        echo $BASHPID > "$group/cgroup.procs"
        exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin unshare --mount --pid --net --uts --ipc \
            --cgroup --fork --kill-child "$0" --inside "$python" "$work"
    }
    unshare_in_group &
    parent=$!
    clean_up() {
        kill -KILL $parent 2> /dev/null || true
        wait $parent 2> /dev/null || true
        while grep -q 'populated 1' "$group/cgroup.events"; do sleep 0.1; done
        find "$group" -depth -type d -delete
        rmdir "$work"
    }
    trap clean_up EXIT
    for _ in $(seq 300); do
        kill -0 $parent
        init=$(pgrep -P $parent -x systemd) && [ -S "/proc/$init/root/run/systemd/private" ] && break
        sleep 0.1
    done
    nsenter --target "${init:?systemd has not started}" --all --root --wd=/proc/"$init"/root/opt/src \
        env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8 \
        bash "${2:-tools/systemd/check.sh}"
    exit
fi

python=$2
work=$3
root=$work/root
mount -t tmpfs tmpfs "$work"
mkdir "$work"/{upper,work,root}
mount -t overlay overlay -o "lowerdir=/,upperdir=$work/upper,workdir=$work/work" "$root"

bind_read_only() {
    mkdir -p "$root$2"
    mount --bind -o ro "$1" "$root$2"
}
# In place of `pip install`, and outside the homes, which the units cannot see.
bind_read_only "$checkout" /opt/src
bind_read_only "$("$python" -c 'import sys; print(sys.base_prefix)')" /opt/python
bind_read_only "$("$python" -c 'import site; print(site.getsitepackages()[0])')" /opt/site
version=$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')
cat > "$root/usr/local/bin/streamspk" << END
#!/bin/sh
export PYTHONPATH=/opt/src:/opt/site LD_LIBRARY_PATH=/opt/python/lib HF_HUB_OFFLINE=1
exec /opt/python/bin/python$version -m streamspk "\$@"
END
chmod 755 "$root/usr/local/bin/streamspk"

# The kernel's settings are read-only, and there are no devices but the harmless ones.
mount -t proc proc "$root/proc"
mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
mount -t sysfs -o ro sysfs "$root/sys"
mount -t cgroup2 cgroup2 "$root/sys/fs/cgroup"
for folder in dev run; do mount -t tmpfs -o mode=755 tmpfs "$root/$folder"; done
mount -t tmpfs tmpfs "$root/tmp"
cp -a /dev/{null,zero,full,random,urandom,tty} "$root/dev"
mkdir "$root/dev/pts"
mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
ln -s pts/ptmx "$root/dev/ptmx"

# None of the machine's own services start: only the journal, and what the script enables.
rm -rf "$root"/etc/systemd/system/* "$root"/etc/{fstab,streamspk} "$root"/var/{lib,cache}/streamspk
rm -rf "$root"/lib/systemd/system/*.target.wants "$root"/lib/systemd/system-generators
systemd-id128 new > "$root/etc/machine-id"
printf '[Unit]\nRequires=basic.target systemd-journald.service dbus.socket\n' \
    > "$root/etc/systemd/system/default.target"

cd "$root"
pivot_root . mnt
umount --lazy /mnt
mount --make-rshared /
exec env container=streamspk setpriv \
    --bounding-set -sys_module,-sys_time,-sys_rawio,-syslog,-audit_control,-audit_read,-wake_alarm \
    /lib/systemd/systemd
