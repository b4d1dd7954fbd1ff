"""Profiles in ~/.aws. botocore, AWS's own library, must find the same keys in the same files."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from support.gateway import Gateway, s3_error
from support.patience import PATIENCE
from support.scenes import ZOOM, Scene
from support.seaweed import KEY, SECRET
from support.seeding import Seeder
from support.server import Layer, environment, wait_until

KEYS = f"aws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
WRONG = "aws_access_key_id = wrong\naws_secret_access_key = hush\n"
PRINTED = {"Version": 1, "AccessKeyId": KEY, "SecretAccessKey": SECRET}
ROLE = "arn:aws:iam::123456789012:role/reader"


@pytest.fixture
def home(tmp_path, s3):
    """Writes the two files, and returns an environment that has only them."""

    def home(config="", credentials="", **env):
        (tmp_path / ".aws").mkdir(exist_ok=True)
        for name, text in {"config": config, "credentials": credentials}.items():
            text = text.replace("URL", s3.endpoint).replace("HOME", str(tmp_path))
            (tmp_path / ".aws" / name).write_text(text)
        unset = [*s3.env, "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"]
        return dict.fromkeys(unset, "") | {"HOME": str(tmp_path)} | env

    (tmp_path / "my keys.json").write_text(json.dumps(PRINTED))
    return home


def botocore_key(env):
    program = "import botocore.session as s; print(s.get_session().get_credentials().access_key)"
    env = {name: value for name, value in environment(**env).items() if value}
    env["AWS_EC2_METADATA_DISABLED"] = "true"
    return subprocess.check_output([sys.executable, "-c", program], env=env, text=True).strip()


@pytest.mark.parametrize(
    ("config", "credentials", "env"),
    [
        ("[default]\nendpoint_url = URL\n", f"[default]\n{KEYS}[maps]\n{WRONG}", {}),
        (
            f"[profile maps]\nendpoint_url=URL\n{WRONG}",
            f"[default]\n{WRONG}[maps]\n{KEYS}",
            {"AWS_PROFILE": "maps"},
        ),
        (
            '# Mine\r\n[profile "my maps"] ; quoted\r\nservices = own\r\n'
            f"AWS_ACCESS_KEY_ID={KEY}\nAWS_SECRET_ACCESS_KEY={SECRET}\n"
            "s3 =\n  addressing_style = path\n  region = nested\n\n"
            "[services own]\ns3 =\n  endpoint_url = URL\n",
            "",
            {"AWS_DEFAULT_PROFILE": "my maps"},
        ),
        ('[default]\nendpoint_url = URL\ncredential_process = cat "HOME/my keys.json"\n', "", {}),
        (
            "[default]\nendpoint_url = URL\ncredential_process = sh -c 'cd ; cat my*.json'\n",
            "",
            {},
        ),
        (
            "[default]\nendpoint_url = URL\n",
            f"[default]\n{WRONG}",
            {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET},
        ),
    ],
)
def test_a_profile_gives_keys_and_an_endpoint(start, home, bucket, config, credentials, env):
    scene, env = Scene(across=1), home(config, credentials, **env)
    assert botocore_key(env) == KEY
    assert scene.shows(Layer(start(bucket.put("a.tif", scene.content), env=env), "a"))


def test_a_profile_that_is_named_outright_beats_variables(start, home, running, s3, bucket):
    scene, gateway = Scene(across=1), running(Gateway(s3))
    config = (
        f"[profile maps]\nregion = eu-north-1 # Stockholm\nendpoint_url = {gateway.url}\n{KEYS}"
    )
    env = home(config, AWS_ACCESS_KEY_ID="wrong", AWS_SECRET_ACCESS_KEY="wrong")
    server = start(
        bucket.put("a.tif", scene.content), "--storage-option", "AWS_PROFILE=maps", env=env
    )
    assert scene.shows(Layer(server, "a"))
    assert "/eu-north-1/s3/" in gateway.asked[0].headers["Authorization"]


def sts(calls):
    """AssumeRole, for a caller whose signature botocore confirms. Its keys have expired at once."""

    def rule(request):
        if request.method != "POST":
            return None
        names, signature = re.search(
            r"SignedHeaders=(.*), Signature=(.*)", request.headers["Authorization"]
        ).groups()
        headers = {name: request.headers[name] for name in names.split(";")}
        copy = AWSRequest("POST", f"http://{headers['host']}/", headers, request.body)
        copy.context["timestamp"] = headers["x-amz-date"]
        signer = SigV4Auth(Credentials("base", "base-secret"), "sts", "us-east-1")
        if signature != signer.signature(
            signer.string_to_sign(copy, signer.canonical_request(copy)), copy
        ):
            return s3_error(403, "SignatureDoesNotMatch")
        calls.append(parse_qs(request.body.decode()))
        return (
            200,
            {},
            (
                '<AssumeRoleResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleResult>'
                f"<Credentials><AccessKeyId>{KEY}</AccessKeyId><SecretAccessKey>{SECRET}</SecretAccessKey><SessionToken/>"
                "<Expiration>2020-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"
            ).encode(),
        )

    return rule


def test_a_role_is_assumed_and_renewed(start, home, running, s3, bucket):
    scene, calls = Scene(), []
    gateway = running(Gateway(s3, sts(calls)))
    config = f"[default]\nrole_arn = {ROLE}\nsource_profile = base\nexternal_id = a+b\n"
    config += f"endpoint_url = {gateway.url}\n"
    env = home(config, "[base]\naws_access_key_id = base\naws_secret_access_key = base-secret\n")
    layer = Layer(start(bucket.put("a.tif", scene.content), env=env), "a")
    assert calls[0] == {
        "Action": ["AssumeRole"],
        "Version": ["2011-06-15"],
        "RoleArn": [ROLE],
        "RoleSessionName": ["tilery"],
        "ExternalId": ["a+b"],
    }
    count = len(calls)
    wait_until(lambda: scene.shows_inside(layer, 2, 2) and len(calls) > count)


def test_single_sign_on_goes_through_the_aws_cli(start, home, bucket, tmp_path):
    (tmp_path / "aws").write_text(
        '#!/bin/sh\necho "$@" > "$HOME/arguments"\ncat "$HOME/my keys.json"\n'
    )
    (tmp_path / "aws").chmod(0o755)
    config = "[default]\nendpoint_url = URL\nsso_session = work\nsso_account_id = 1\n"
    scene, env = Scene(across=1), home(config, PATH=f"{tmp_path}:{os.defpath}")
    assert scene.shows(Layer(start(bucket.put("a.tif", scene.content), env=env), "a"))
    assert (
        tmp_path / "arguments"
    ).read_text() == "configure export-credentials --format process --profile default\n"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("aws_access_key_id = hush", "has no aws_secret_access_key"),
        ("aws_access_key_id = hu sh\naws_secret_access_key = hush", "not one word of ASCII"),
        (
            "credential_process = sh -c 'echo hush; echo hush >&2; exit 3'",
            "failed (exit status: 3)",
        ),
        ("credential_process = echo hush", "did not print credentials"),
        ("sso_account_id = 1", "needs a sign-in with the AWS CLI"),
        (f"role_arn = {ROLE}\nsource_profile = default", "loop of source_profile"),
        (f"role_arn = {ROLE}\nsource_profile = absent", '"absent" is in neither'),
        (f"role_arn = {ROLE}\ncredential_source = EcsContainer", "needs --instance-metadata"),
        ("[hush", "not in the INI format"),
    ],
)
def test_a_faulty_profile_is_named_without_its_secrets(
    binary, home, unruly, tmp_path, settings, cause
):
    (tmp_path / "aws").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "aws").chmod(0o755)
    env = home(
        f"[default]\n{settings}\n", AWS_ENDPOINT_URL=unruly.url, PATH=f"{tmp_path}:{os.defpath}"
    )
    refusal = Seeder(binary, tmp_path / "data").refusal("s3://a/b.tif", tmp_path / "out", env=env)
    assert cause in refusal
    assert "hush" not in refusal
    assert unruly.asked == []


def test_public_buckets_need_no_working_profile(binary, home, s3, tmp_path):
    source = s3.prefix("public").put("a.tif", Scene(across=1).content)
    env = home(
        "[default]\nendpoint_url = URL\ncredential_process = false\n", AWS_NO_SIGN_REQUEST="YES"
    )
    assert (
        Seeder(binary, tmp_path / "data")(source, tmp_path / "out", "--zoom", ZOOM, env=env).stored
        == 1
    )


def test_a_program_that_waits_for_a_sign_in_is_stopped(start, home, tmp_path):
    program = "sh -c 'echo $$ > HOME/pid; exec sleep 3600'"
    env = home(f"[default]\nendpoint_url = URL\ncredential_process = {program}\n")
    server = start("--allow", "s3://private/", "--remote-timeout", "1", env=env)
    definition = {"type": "Source", "url": "s3://private/a.tif"}
    reply = server.session.put(f"{server.url}/layers/a", json=definition, timeout=PATIENCE)
    assert "did not end within 2 s" in reply.json()["detail"]
    wait_until(lambda: not Path("/proc", (tmp_path / "pid").read_text().strip()).exists())
