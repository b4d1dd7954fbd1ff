"""The files in deploy/, as far as they can be checked with no container runtime and no cluster."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support.programs import need
from support.scenes import ZOOM, Scene
from support.server import Layer, environment

DEPLOY = Path(__file__).parents[2] / "deploy"
MANIFESTS = sorted((DEPLOY / "kubernetes").rglob("*.yaml"))
TOOLS = Path(sys.executable).parent


def manifest(name):
    return yaml.safe_load((DEPLOY / "kubernetes" / name).read_text())


def container(name):
    return manifest(name)["spec"]["template"]["spec"]["containers"][0]


def test_the_dockerfile_passes_hadolint():
    subprocess.run([TOOLS / "hadolint", DEPLOY / "Dockerfile"], check=True)


def test_the_manifests_fit_the_kubernetes_schemas():
    assert len(MANIFESTS) == 6
    subprocess.run([TOOLS / "kubernetes-validate", "--strict", *MANIFESTS], check=True)


@pytest.mark.parametrize("name", ["deployment.yaml", "gpu/deployment.yaml"])
def test_a_deployment_is_behind_the_service_and_its_probes_answer(start, name):
    labels = manifest(name)["spec"]["template"]["metadata"]["labels"]
    assert manifest("service.yaml")["spec"]["selector"].items() <= labels.items()
    server = start("--read-token", "needed-for-tiles", "--token", "needed-for-writes")
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        server.get(container(name)[probe]["httpGet"]["path"])


def test_compose_reads_its_file_and_a_replica_takes_its_variables(replica, bucket, cache):
    command = [need("docker-compose"), "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    chosen = {"TILERY_TOKEN": "a-token-for-writes", "S3_SECRET": "a-secret"}
    services = json.loads(subprocess.check_output(command, env=os.environ | chosen))["services"]
    variables = services["tilery-1"]["environment"]
    ours = bucket.env | {"TILERY_SHARED_CACHE": cache.url}
    assert ours.keys() <= variables.keys()
    server, scene = replica(env=variables | ours), Scene(across=1)
    server.problem("PUT", "/layers/a", 401, data=b"")
    token = {"Authorization": f"Bearer {chosen['TILERY_TOKEN']}"}
    server.ask("PUT", "/layers/a", data=scene.content, headers=token)
    assert scene.shows(Layer(server, "a"))
    assert "not a setting" not in server.log()


def test_the_seeding_jobs_shards_make_every_tile(binary, bucket, tmp_path):
    bucket.put("sources/dem.tif", Scene().content)
    arguments = " ".join(container("seed/job.yaml")["args"]).replace("s3://my-bucket", bucket.url)
    arguments = arguments.replace("--zoom=8-14", f"--zoom={ZOOM}-{ZOOM + 1}")
    settings = {"TILERY_DATA_DIR": f"{bucket.url}/tilery", "XDG_CACHE_HOME": str(tmp_path)}
    env = environment(**bucket.env, **settings, TILERY_BACKEND="cpu")
    for index in range(manifest("seed/job.yaml")["spec"]["completions"]):
        shard = arguments.replace("$(SHARD)", str(index)).split()
        subprocess.run([binary, *shard], check=True, env=env)
    assert sum(key.endswith(".png") for key in bucket.keys("tiles/dem/")) == 4 * 4 + 8 * 8
