"""deploy/monitoring, with a real Prometheus that scrapes real servers."""

import contextlib
import json
import re
import shutil
import time
import urllib.parse
import urllib.request

import boxcar
import pytest
import yaml
from support.cameras import MjpegCamera
from support.certificates import Authority
from support.command import run
from support.gpu import ON_GPU, emulated
from support.paths import ROOT, program
from support.server import background, free_ports, serve, wait_until

MONITORING = ROOT / "deploy/monitoring"
DASHBOARD = json.loads((MONITORING / "grafana/dashboard.json").read_text())
(GROUP,) = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]


def test_each_alert_fires_when_it_should():
    cases = ROOT / "tests/deploy/alerts_test.yml"
    run(program("promtool"), "check", "config", MONITORING / "prometheus.yml")
    run(program("promtool"), "test", "rules", cases)
    checks = [
        c for test in yaml.safe_load(cases.read_text())["tests"] for c in test["alert_rule_test"]
    ]
    fired = {check["alertname"] for check in checks if "exp_alerts" in check}
    assert fired == {rule["alert"] for rule in GROUP["rules"]}


def test_the_compose_file_is_valid_and_its_parts_find_each_other():
    flags = ["--file", ROOT / "deploy/compose.yaml", "config", "--format", "json"]
    services = json.loads(run(program("docker-compose"), *flags).stdout)["services"]
    volumes = [volume for service in services.values() for volume in service["volumes"]]
    assert all((ROOT / v["source"]).exists() for v in volumes if v["type"] == "bind")
    ports = [(name, port) for name, service in services.items() for port in service["ports"]]
    assert {port["host_ip"] for _, port in ports} == {"127.0.0.1"}

    (job,) = yaml.safe_load((MONITORING / "prometheus.yml").read_text())["scrape_configs"]
    (source,) = yaml.safe_load((MONITORING / "grafana/datasource.yml").read_text())["datasources"]
    called = {*job["static_configs"][0]["targets"], source["url"].removeprefix("http://")}
    assert called <= {f"{name}:{port['target']}" for name, port in ports}


def queries():
    """An alert's is without its threshold, which a healthy server stays clear of."""
    found = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    found = [query.replace("$model", ".*").replace("$__rate_interval", "1m") for query in found]
    return found + [re.fullmatch(r"(.*) (?:==|<|>) [\d.]+", r["expr"])[1] for r in GROUP["rules"]]


@pytest.fixture
def servers(small_model, photo, tmp_path):
    """Between them they have every metric: TLS, a repository, a camera and a GPU."""
    authority = Authority(tmp_path)
    cert, key = authority.issue("server")
    shutil.copytree(small_model, tmp_path / "models/cells/1")
    flags = ["--repository", tmp_path / "models", "--tls-cert", cert, "--tls-key", key]
    with (
        MjpegCamera([photo], fps=2) as camera,
        serve(small_model, *ON_GPU, env=emulated()) as gpu,
        serve(*flags, f"--camera=door={camera.url}") as cpu,
    ):
        yield authority, cpu, gpu


def test_every_query_returns_data_from_a_loaded_server(servers, photo, tmp_path):
    authority, cpu, gpu = servers
    config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(MONITORING / name) for name in config["rule_files"]]
    config["scrape_configs"][0] |= {
        "tls_config": {"ca_file": str(authority.ca)},
        "static_configs": [
            {"targets": [cpu.http_address], "labels": {"__scheme__": "https"}},
            {"targets": [gpu.http_address]},
        ],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_ports(1)[0]}"
    flags = [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]

    def api(path, **parameters):
        url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url) as reply:
            return json.load(reply)["data"]

    def has_data(query):
        return any(row["value"][1] != "NaN" for row in api("query", query=query)["result"])

    def has_started():
        with contextlib.suppress(OSError):
            return has_data("sum(up) == 2")

    with (
        background(program("prometheus"), *flags, f"--web.listen-address={address}"),
        boxcar.Client(cpu.address, tls=boxcar.Tls(ca=authority.ca)) as client,
    ):
        wait_until(has_started)
        # A rate takes two scrapes, and each server has its own turn.
        without_data, deadline = queries(), time.monotonic() + 60
        while without_data and time.monotonic() < deadline:
            client.detect(photo)
            without_data = [query for query in without_data if not has_data(query)]
        assert without_data == []
        assert api("label/model/values", **{"match[]": "boxcar_model_info"}) == ["cells"]

        def health():
            return {rule["health"] for rule in api("rules")["groups"][0]["rules"]}

        wait_until(lambda: "unknown" not in health())
        assert health() == {"ok"}

    secure = urllib.request.urlopen(
        f"https://{cpu.http_address}/metrics", context=authority.ssl_context()
    )
    for text in secure.read(), gpu.http("GET", "/metrics").body:
        assert run(program("promtool"), "check", "metrics", input=text.decode()).stderr == ""
