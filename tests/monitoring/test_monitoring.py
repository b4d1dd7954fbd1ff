"""deploy/monitoring, against a real Prometheus that scrapes a working server."""

import itertools
import json
import math
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import requests
import yaml
from support import cases, keys
from support.programs import need
from support.server import wait_until

FOLDER = Path(__file__).parents[2] / "deploy/monitoring"
MANUAL = FOLDER.parents[1] / "docs/monitoring.md"
DASHBOARD = json.loads((FOLDER / "dashboard.json").read_text())
RULES = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"][0]["rules"]
QUERIES = [
    (panel["title"], target["expr"])
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
]
VARIABLES = {"$job": "tilery", "$instance": ".+", "$__rate_interval": "5m"}
# Without a GPU these are 0 over 0.
NEED_A_GPU = {"GPU: mean time for a batch", "Batch size"}


class Prometheus:
    def __init__(self, folder, server):
        configuration = yaml.safe_load((FOLDER / "prometheus.yml").read_text())
        configuration["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        [job] = configuration["scrape_configs"]
        job["static_configs"] = [{"targets": [server.url.removeprefix("http://")]}]
        job["authorization"] = {"credentials": keys.token_of("prometheus")}
        (folder / "prometheus.yml").write_text(yaml.safe_dump(configuration))
        shutil.copy(FOLDER / "alerts.yml", folder)
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=series"]
        self.log = folder / "prometheus.log"
        with self.log.open("w") as log:
            command = [need("prometheus"), *flags, "--web.listen-address=127.0.0.1:0"]
            self.process = subprocess.Popen(command, cwd=folder, stderr=log)
        self.session = requests.Session()
        self.session.trust_env = False

    def wait(self):
        wait_until(lambda: "Server is ready" in self.log.read_text())
        self.address = re.search(r'"Listening on".* address=(\S+)', self.log.read_text())[1]

    def ask(self, route, **params):
        reply = self.session.get(f"http://{self.address}/api/v1/{route}", params=params).json()
        assert reply["status"] == "success", reply
        return reply["data"]

    def values(self, query):
        for name, value in VARIABLES.items():
            query = query.replace(name, value)
        return [float(series["value"][1]) for series in self.ask("query", query=query)["result"]]


@pytest.fixture
def scraped(binary, tmp_path, write):
    need("prometheus")
    settings = keys.settings(prometheus=(["*"], ["tiles"]))
    server = keys.start_with_keys(binary, tmp_path, settings)
    prometheus = Prometheus(tmp_path, server)
    try:
        layer = server.upload(write(cases.bands(1)))
        prometheus.wait()
        wait_until(lambda: prometheus.values("up") == [1])
        # A rate needs two scrapes of a series, and these begin with their first request.
        server.get("/wms", request="GetCapabilities")
        assert keys.ask_as(server, None, "GET", "/layers").status_code == 401
        refusals = 'count_over_time(tilery_key_requests_total{status="401"}[5m]) > 1'
        wait_until(lambda: prometheus.values(refusals))
        for rescale in ("0,100", "0,200", "0,200"):
            layer.tile(layer.centre_tile(), rescale=rescale)
        # A second layer, so that blocks are decoded between scrapes.
        other = server.upload(write(cases.bands(3), "other.tif"))
        other.tile(other.centre_tile())
        wait_until(lambda: prometheus.values('tilery_http_requests_total{route="tile"}') == [4])
        yield prometheus, server
    finally:
        prometheus.process.kill()
        prometheus.process.wait()
        server.stop()


def promtool(*arguments, **options):
    command = [need("promtool"), *arguments]
    ran = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_promtool_accepts_the_rules_and_each_fires():
    promtool("check", "config", "--lint-fatal", "prometheus.yml")
    promtool("test", "rules", "alerts-test.yml")
    tests = yaml.safe_load((FOLDER / "alerts-test.yml").read_text())["tests"]
    fired = {
        case["alertname"]
        for test in tests
        for case in test["alert_rule_test"]
        if case["exp_alerts"]
    }
    assert fired == {rule["alert"] for rule in RULES}


def test_every_query_is_answered_from_a_working_server(scraped):
    prometheus, server = scraped
    promtool("check", "metrics", input=server.get("/metrics").text)

    for title, query in QUERIES:
        values = prometheus.values(query)
        assert values, title
        assert any(map(math.isfinite, values)) or title in NEED_A_GPU, title

    # A selector that matches nothing is valid too, and would leave a graph or an alert dead.
    expressions = [query for _, query in QUERIES] + [rule["expr"] for rule in RULES]
    expressions += [variable["query"] for variable in DASHBOARD["templating"]["list"]]
    selectors = set(re.findall(r"tilery_\w+(?:\{[^}]*\})?", " ".join(expressions)))
    assert len(selectors) > 20
    for selector in selectors:
        # A healthy server has no series of failures yet.
        assert prometheus.values(re.sub(r'status=~?"5..",?', "", selector)), selector
    # No metric is left off the dashboard or out of the manual.
    names = re.findall(r"^# TYPE tilery_(\w+)", server.get("/metrics").text, re.M)
    graphed, manual = " ".join(query for _, query in QUERIES), MANUAL.read_text()
    assert [name for name in names if f"tilery_{name}" not in graphed] == []
    alerts = [rule["alert"] for rule in RULES]
    assert [name for name in names + alerts if f"`{name}`" not in manual] == []
    groupings = re.findall(r"by \(([^)]*)\)", " ".join(expressions))
    assert set(", ".join(groupings).split(", ")) <= set(prometheus.ask("labels"))

    def rules():
        return prometheus.ask("rules")["groups"][0]["rules"]

    wait_until(lambda: all(rule["health"] == "ok" for rule in rules()))
    assert [rule["name"] for rule in rules() if rule["state"] == "firing"] == []


def test_memory_is_what_the_kernel_reports(server):
    resident = server.metric("process_resident_memory_bytes")
    pages = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1])
    assert resident == pytest.approx(pages * os.sysconf("SC_PAGESIZE"), rel=0.5)
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    assert resident < server.metric("process_memory_limit_bytes") <= host


def test_panels_do_not_overlap():
    def cells(x, y, w, h):
        return itertools.product(range(x, x + w), range(y, y + h))

    used = [cell for panel in DASHBOARD["panels"] for cell in cells(**panel["gridPos"])]
    assert len(used) == len(set(used)) and max(x for x, _ in used) == 23
