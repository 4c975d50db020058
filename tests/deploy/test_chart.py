"""The Helm chart: against Kubernetes's schemas, and its pod's command against the real server."""

import json
import shutil
import urllib.request

import boxcar
import kubernetes_validate
import pytest
import yaml
from support.cameras import MjpegCamera
from support.certificates import Authority
from support.command import run
from support.gpu import emulated
from support.paths import BOXCAR, ROOT, program
from support.server import running, wait_until

CHART = ROOT / "deploy/helm/boxcar"
KEY = "0123456789abcdef0123"
IMAGE = {"image": {"repository": "registry.example.com/boxcar"}}
VOLUME = {"modelVolume": {"persistentVolumeClaim": {"claimName": "weights"}}}
CASES = {
    "plain": VOLUME | {"models": ["cells=/models/cells/1"], "args": ["--max-queue=32"]},
    "gpu": VOLUME | {"models": ["cells=/models/cells/1"], "gpu": {"enabled": True}},
    "tls": VOLUME | {"repository": "/models", "tls": {"secret": "server"}},
    "cameras": VOLUME
    | {
        "repository": "/models",
        "cameras": {"secret": "house", "settings": ["door.fps=2"], "track": True},
    },
    "everything": VOLUME
    | {
        "repository": "/models",
        "tls": {"secret": "server", "clientSecret": "client"},
        "apiKeys": {"secret": "keys"},
        "hub": {"tokenSecret": "hub"},
        "cacheVolume": {"emptyDir": {"sizeLimit": "2Gi"}},
        "env": [{"name": "BOXCAR_MAX_BATCH_SIZE", "value": "2"}],
        "autoscaling": {"enabled": True},
        "disruptionBudget": {"maxUnavailable": "25%"},
        "serviceMonitor": {"enabled": True, "apiKeySecret": "scraper", "labels": {"team": "a"}},
        "runtimeClassName": "nvidia",
        "tolerations": [{"operator": "Exists"}],
    },
}


def helm(*arguments, values, **options):
    flags = [CHART, "--values", "-", "--kube-version", "1.27.0"]
    return run(program("helm"), *arguments, *flags, input=json.dumps(values), **options)


def render(values, release="detector"):
    return list(yaml.safe_load_all(helm("template", release, values=IMAGE | values).stdout))


def only(objects, kind):
    (found,) = (item for item in objects if item["kind"] == kind)
    return found


def pod_of(objects):
    return only(objects, "Deployment")["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("case", "version"),
    [("plain", "1.27"), ("gpu", "1.33"), ("cameras", "1.33"), ("everything", "1.35")],
)
def test_it_renders_what_kubernetes_accepts(case, version):
    helm("lint", "--strict", values=IMAGE | CASES[case])
    objects = render(CASES[case], release="r" * 53)
    labels = only(objects, "Deployment")["spec"]["template"]["metadata"]["labels"]
    for item in objects:
        assert len(item["metadata"]["name"]) <= 63
        if selector := item["spec"].get("selector"):
            assert selector.get("matchLabels", selector).items() <= labels.items()
        if item["kind"] != "ServiceMonitor":
            kubernetes_validate.validate(item, version, strict=True)


def test_the_defaults_are_safe_to_run_and_to_stop():
    objects = render({})
    pod = pod_of(objects)
    (container,) = pod["containers"]
    flags = dict(flag.split("=") for flag in container["args"][1:])
    draining = int(flags["--drain-delay"]) + int(flags["--drain-timeout"])
    assert pod["terminationGracePeriodSeconds"] > draining
    assert 1.1 * int(flags["--max-connection-age"].rstrip("s")) < int(flags["--drain-delay"])
    assert pod["securityContext"]["runAsNonRoot"]
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert only(objects, "PodDisruptionBudget")["spec"]["maxUnavailable"] == 1
    services = [item["spec"] for item in objects if item["kind"] == "Service"]
    assert [service.get("clusterIP") for service in services] == [None, "None"]


def test_a_gpu_is_asked_for_beside_the_other_limits():
    (container,) = pod_of(render(CASES["gpu"]))["containers"]
    assert container["image"].endswith(":cuda")
    assert container["resources"]["limits"] == {"cpu": 2, "memory": "4Gi", "nvidia.com/gpu": 1}


def test_cameras_get_an_image_with_ffmpeg():
    for more, tag in ({}, ":video"), (CASES["gpu"], ":cuda-video"):
        assert pod_of(render(CASES["cameras"] | more))["containers"][0]["image"].endswith(tag)


def test_the_autoscaler_owns_the_count_and_each_pod_is_scraped_once():
    objects = render(CASES["everything"])
    assert "replicas" not in only(objects, "Deployment")["spec"]
    monitor = only(objects, "ServiceMonitor")
    assert monitor["metadata"]["labels"]["team"] == "a"
    (endpoint,) = monitor["spec"]["endpoints"]
    assert (endpoint["scheme"], endpoint["tlsConfig"]["keySecret"]["name"]) == ("https", "client")
    services = [item for item in objects if item["kind"] == "Service"]
    ports = [port["name"] for service in services for port in service["spec"]["ports"]]
    assert ports.count(endpoint["port"]) == 1


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "set image.repository"),
        (IMAGE | {"replica": 3}, "replica"),
        ({"image": {"repository": "boxcar", "tag": 1.10}}, "tag"),
        (IMAGE | {"tls": {"clientSecret": "c"}}, "needs tls.secret"),
        (IMAGE | {"cameras": {"track": True}}, "need cameras.secret"),
        (IMAGE | {"apiKeys": {"secret": "k"}, "serviceMonitor": {"enabled": True}}, "apiKeySecret"),
    ],
)
def test_wrong_values_are_explained(values, message):
    assert message in helm("template", "detector", values=values, status=1).stderr


def test_the_chart_the_wheel_and_the_server_have_one_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert run(BOXCAR, "--version").stdout.split()[1] == chart["appVersion"] == boxcar.__version__


@pytest.fixture
def camera(photo):
    with MjpegCamera([photo], fps=2, password="sesame") as running_camera:
        yield running_camera


def mount(pod, root, authority, model, camera):
    """Does under `root` what a kubelet does for the pod's volumes."""
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for place in pod["containers"][0]["volumeMounts"]:
        folder, volume = root / place["mountPath"][1:], volumes[place["name"]]
        folder.mkdir(parents=True)
        secret = volume.get("secret", {}).get("secretName")
        if secret == "keys":
            (folder / "keys").write_text(KEY)
        elif secret == "house":
            (folder / "cameras").write_text(f"door={camera.url}")
        elif secret:
            files = [*authority.issue(secret), authority.ca]
            for file, name in zip(files, ["tls.crt", "tls.key", "ca.crt"], strict=True):
                shutil.copy(file, folder / name)
        elif "persistentVolumeClaim" in volume:
            shutil.copytree(model, folder / "cells/1")


@pytest.mark.parametrize("case", CASES)
def test_its_flags_start_the_server_and_its_probes_pass(case, small_model, photo, camera, tmp_path):
    pod = pod_of(render(CASES[case] | {"drain": {"delaySeconds": 0}}))
    (container,) = pod["containers"]
    authority = Authority(tmp_path)
    mount(pod, tmp_path, authority, small_model, camera)

    def command(words):
        return [BOXCAR, *(word.replace("=/", f"={tmp_path}/") for word in words)]

    env = emulated() | {"BOXCAR_GRPC_PORT": 0, "BOXCAR_HTTP_PORT": 0}
    with running(*command(container["args"]), env=env) as server:
        for probe in container["livenessProbe"], container["readinessProbe"]:
            if "exec" in probe:
                port = {"BOXCAR_HTTP_PORT": server.http_address.split(":")[1]}
                run(*command(probe["exec"]["command"][1:]), env=port)
            else:
                url = "{scheme}://{0}{path}".format(server.http_address, **probe["httpGet"])
                urllib.request.urlopen(url, context=authority.ssl_context()).close()

        cert, key = authority.issue("user")
        tls = boxcar.Tls(ca=authority.ca, cert=cert, key=key) if "tls" in CASES[case] else None
        with boxcar.Client(server.address, tls=tls, api_key=KEY) as client:
            assert len(client.detect(photo).boxes) > 0
            assert client.list_models()[0].device.startswith("cuda") == (case == "gpu")
        if case == "cameras":
            wait_until(lambda: server.metric("boxcar_camera_frames_total", status="ok"))
