"""The shipped files, against the real Prometheus and systemd's own checks."""

import json
import os
import re
import shutil
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
import yaml
import zmq

from streamspk.config import Config
from streamspk.service.protocol.addresses import find_daemon
from streamspk.service.server.sockets import listening
from streamspk.service.server.tcp import TcpListeners
from streamspk.service.subscriber import status
from tools.bench.rig import wait_until

ROOT = Path(__file__).parents[2]
PROMETHEUS = ROOT / "config/prometheus"
get = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def run(program, *arguments, **options):
    """A program's output. The test is skipped if the program is not installed."""
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    result = subprocess.run([program, *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def shipped_queries():
    """Every PromQL expression in the alert rules and the dashboard."""
    (group,) = yaml.safe_load((PROMETHEUS / "streamspk.rules.yml").read_text())["groups"]
    panels = json.loads((ROOT / "config/grafana/streamspk.json").read_text())["panels"]
    queries = [rule["expr"] for rule in group["rules"]]
    queries += [target["expr"] for panel in panels for target in panel["targets"]]
    return [query.replace("$instance", ".*").replace("$__rate_interval", "1m") for query in queries]


def test_the_metrics_are_clean_and_documented(rig):
    text = get(status(rig.address).metrics).read().decode()
    assert run("promtool", "check", "metrics", input=text) == ""
    assert "Ada" not in text
    manual = (ROOT / "docs/operating.md").read_text()
    names = re.findall(r"# TYPE streamspk_(\w+)", text)
    assert [name for name in names if f"`{name}" not in manual] == []


def test_the_alerts_fire_and_clear():
    assert "SUCCESS" in run("promtool", "test", "rules", PROMETHEUS / "streamspk.rules.test.yml")


def test_prometheus_scrapes_every_metric_that_a_query_names(rig, tmp_path):
    run("prometheus", "--version")
    shutil.copy(PROMETHEUS / "streamspk.rules.yml", tmp_path)
    target = urllib.parse.urlsplit(status(rig.address).metrics).netloc
    settings = (
        (PROMETHEUS / "prometheus.yml")
        .read_text()
        .replace("127.0.0.1:10470", target)
        .replace("15s", "200ms")
    )
    (tmp_path / "prometheus.yml").write_text(settings)
    log = tmp_path / "log"
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with (
        log.open("w") as stderr,
        subprocess.Popen(
            [*command, "--web.listen-address=127.0.0.1:0"], cwd=tmp_path, stderr=stderr
        ) as server,
    ):
        try:
            wait_until(lambda: "ready to receive" in log.read_text())
            address = re.search(r'msg="Listening on" address=(\S+)', log.read_text())[1]

            def query(text):
                url = f"http://{address}/api/v1/query?query={urllib.parse.quote(text)}"
                return json.load(get(url))["data"]["result"]

            wait_until(lambda: query("streamspk_store_up == 1"))
            for shipped in shipped_queries():
                query(shipped)
                names = re.findall(r"\b(?:streamspk_\w+|process_\w+|up)\b", shipped)
                assert names
                for name in names:  # a scrape that times out hides every series until the next
                    wait_until(lambda name=name: query(name))
        finally:
            server.kill()


def test_the_units_verify_and_are_hardened():
    units = sorted((ROOT / "systemd").glob("*.service"))
    assert len(units) == 4
    assert "streamspk" not in run("systemd-analyze", "verify", *units)
    for unit in units:
        assert "exposure" in run(
            "systemd-analyze", "security", "--offline=true", "--threshold=25", unit
        )


def test_the_users_and_folders_that_the_units_need_are_made(tmp_path):
    if os.geteuid():
        pytest.skip("giving a folder away needs root")
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (tmp_path / "etc/group").write_text("root:x:0:\n")
    run("systemd-sysusers", f"--root={tmp_path}", ROOT / "systemd/streamspk.sysusers")
    run("systemd-tmpfiles", f"--root={tmp_path}", "--create", ROOT / "systemd/streamspk.tmpfiles")
    assert (tmp_path / "var/lib/streamspk").stat().st_mode & 0o7777 == 0o2770
    assert (tmp_path / "etc/streamspk/streamspk.yaml").read_text() == "state: /var/lib/streamspk\n"
    for unit in (ROOT / "systemd").glob("*.service"):
        user = re.search(r"^User=(.*)", unit.read_text(), re.M)[1]
        assert f"{user}:" in (tmp_path / "etc/passwd").read_text()


def test_log_lines_carry_their_priority_in_the_journal(tmp_path):
    code = (
        "import logging\n"
        "from streamspk.service.server import systemd\n"
        "systemd.log_to_stderr('info')\n"
        "logging.error('a\\nb')"
    )
    with (tmp_path / "journal").open("w") as journal:
        found = os.fstat(journal.fileno())
        environment = os.environ | {"JOURNAL_STREAM": f"{found.st_dev}:{found.st_ino}"}
        subprocess.run([sys.executable, "-c", code], stderr=journal, env=environment, check=True)
    assert (tmp_path / "journal").read_text() == "<3>a\n<3>b\n"


def test_a_feed_reaches_the_daemon_without_the_state(state, tmp_path):
    (feeds := tmp_path / "run").mkdir()
    with (
        listening(state.path, TcpListeners(), feeds) as sockets,
        zmq.Context() as context,
        context.socket(zmq.DEALER) as feed,
    ):
        feed.linger = 0
        feed.connect(find_daemon(feeds, Config()).endpoint)
        feed.send(b"hello")
        assert wait_until(sockets.receive)[1:] == [b"hello"]
        assert (state.path / "requests.sock").is_socket()
        assert [path.stat().st_mode & 0o777 for path in feeds.iterdir()] == [0o660]
    assert list(feeds.iterdir()) == []


def test_the_feeds_units_shut_out_the_whole_state():
    units = list((ROOT / "systemd").glob("*@.service"))
    assert len(units) == 2
    for unit in units:
        lines = [re.split("[= ]", line) for line in unit.read_text().splitlines()]
        settings = {key: values for key, *values in lines}
        assert "-/var/lib/streamspk" in settings["InaccessiblePaths"]
        assert "streamspk" not in settings.get("SupplementaryGroups", [])


@pytest.mark.parametrize(
    ("text", "code"), [("log_level: info", 0), ("log_levl: info", 1), ("tcp: {requests: x}", 1)]
)
def test_the_check_of_a_reload_fails_on_a_bad_file(cli, tmp_path, text, code):
    (tmp_path / "settings.yaml").write_text(text)
    options = ("--config", tmp_path / "settings.yaml", "--state", tmp_path / "state")
    cli("serve", "--check", *options, status=code)
    assert not (tmp_path / "state").exists()
