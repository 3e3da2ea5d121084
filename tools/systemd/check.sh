#!/bin/bash
# Installs the service as docs/operating.md says, and checks what that page promises.
# It changes users and /etc, so it runs only under boot.sh.
set -euo pipefail
grep -qz '^container=streamspk$' /proc/1/environ || { echo "run boot.sh instead" >&2; exit 2; }
trap 'echo "FAILED at line $LINENO"; journalctl --no-pager -n 40' ERR
systemctl is-system-running --wait > /dev/null || true

check() {
    "${@:2}" > /dev/null || return 1
    echo "ok: $1"
}
fails() { ! "$@" 2> /dev/null; }
eventually() {
    for _ in $(seq 20); do
        sleep 5
        "$@" && return
    done
    return 1
}
as_operator() { runuser -u "$USER" -- "$@"; }
has_turns() { as_operator streamspk listen --from-seq "$1" --no-follow --type turn | grep Ada; }
web() {
    exec 3<> /dev/tcp/127.0.0.1/10471
    printf 'GET /%s?token=%s HTTP/1.0\r\nHost: localhost\r\n\r\n' "$1" "$token" >&3
    cat <&3
}
# As the feed's own process: its mounts, user and groups.
as_feed() {
    local pid groups
    pid=$(systemctl show -P MainPID streamspk-url@news)
    groups=$(awk '/^Groups:/ { $1 = ""; print }' "/proc/$pid/status" | xargs | tr ' ' ,)
    nsenter --target "$pid" --mount setpriv --reuid streamspk-feed --regid streamspk-feed \
        --groups "${groups:-streamspk-feed}" "$@"
}

export USER=operator1
useradd --create-home $USER
# The page's own commands, less those that install Python packages.
sed -n '/^## From a clean Debian/,/^The first start/s/^sudo //p' docs/operating.md |
    grep -v -e '^apt' -e /opt/streamspk | bash -ex
check "an operator enrolls" as_operator streamspk enroll streamspk/data/demo/enroll
check "an operator sees the status" as_operator streamspk status
check "the log is in the journal" grep 'ready: state' <(journalctl -u streamspk)

systemd-run --quiet --unit station --setenv LD_LIBRARY_PATH=/opt/python/lib \
    --setenv PYTHONPATH=/opt/src:/opt/site /opt/python/bin/python3 /opt/src/tools/systemd/station.py
echo URL=http://127.0.0.1:8000/ > /etc/streamspk/feeds/news.env
systemctl enable --now streamspk-url@news
check "a feed's speakers are named" eventually has_turns 1
check "a feed has its socket" as_feed test -w /run/streamspk/requests.sock
for file in /var/lib/streamspk/streamspk.db{,-wal,-shm}; do
    test -s "$file"
    check "a feed cannot read $file" fails as_feed cat "$file"
    check "nor can its user outside the unit" fails runuser -u streamspk-feed -- cat "$file"
done
check "others cannot reach the feeds' socket" \
    fails runuser -u nobody -- test -w /run/streamspk/requests.sock
for socket in requests events; do
    check "$socket.sock is in the state" as_operator test -S /var/lib/streamspk/$socket.sock
done

systemctl enable --now streamspk-web
token=$(as_operator streamspk web --urls | sed -n '1s/.*token=//p')
check "the web pages show the feed" grep news <(web live)
check "their token is not in the journal" fails grep "$token" <(journalctl)

systemctl restart streamspk
seq=$(as_operator streamspk status --json | grep -o '"latest_seq":[0-9]*' | cut -d: -f2)
check "a feed outlives a restart" eventually has_turns $((seq + 1))

echo 'feeds: [news]' >> /etc/streamspk/streamspk.yaml
check "a reload takes a good file" systemctl reload streamspk
echo 'log_levl: info' >> /etc/streamspk/streamspk.yaml
check "a reload fails on a bad file" fails systemctl reload streamspk
check "and the daemon goes on" systemctl is-active streamspk
sed -i /log_levl/d /etc/streamspk/streamspk.yaml

check "an operator backs up" as_operator streamspk backup /home/$USER/backup
check "no restore under the daemon" fails streamspk restore /home/$USER/backup --force
systemctl stop streamspk-url@news streamspk-web streamspk
find /var/lib/streamspk -mindepth 1 -delete
check "root restores" streamspk restore /home/$USER/backup
systemctl start streamspk
check "the restored service has its events" has_turns 1
echo "All checks passed."
