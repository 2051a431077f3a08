"""Where a request to S3 goes, and with which key, against boto3. One scripted server is the proxy for every host."""

import contextlib
import json
import re
import sys
import time
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import boto3
import pytest
import torch
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError, ClientError
from safetensors.torch import save
from servers import Reply, ranged

ENDPOINT = "http://store.invalid:9000"


@pytest.fixture
def proxy(serve, monkeypatch, gpudiff):
    server = serve(lambda request: Reply(403))
    variables = {"http_proxy": server.url, "https_proxy": server.url, "GPUDIFF_HTTP_ATTEMPTS": "1"}
    for name, text in (variables | {"AWS_EC2_METADATA_DISABLED": "true", "AWS_MAX_ATTEMPTS": "1"}).items():
        monkeypatch.setenv(name, text)
    Path("home/.aws").mkdir(parents=True)
    return server


def write_profile(config="", credentials="aws_access_key_id = FILE\naws_secret_access_key = s\n"):
    Path("home/.aws/config").write_text(f"[default]\nregion = eu-west-1\n{config}\n")
    Path("home/.aws/credentials").write_text(f"[default]\n{credentials}\n")


def first_requests(gpudiff, proxy, bucket):
    """Each client's target, key, region and token."""

    def summary():
        request = proxy.requests[0]
        proxy.requests.clear()
        signer = re.search(r"Credential=(\w+)/\d+/([\w-]+)", request.headers.get("authorization", ""))
        return request.path, signer and signer.groups(), request.headers.get("x-amz-security-token")

    with contextlib.suppress(BotoCoreError, ClientError):
        boto3.Session().client("s3").get_object(Bucket=bucket, Key="m.pt")
    theirs = summary()
    gpudiff("inspect", f"s3://{bucket}/m.pt", status=2)
    return summary(), theirs


@pytest.mark.parametrize("bucket", ["weights", "with.dots", "Upper_Case"])
@pytest.mark.parametrize(
    "config",
    [
        "",
        "s3 =\n  addressing_style = path",
        "use_fips_endpoint = true\nuse_dualstack_endpoint = TRUE",
        "use_dualstack_endpoint = true\ns3 =\n  use_dualstack_endpoint = false",
        f"endpoint_url = {ENDPOINT}",
        f"endpoint_url = {ENDPOINT}/base/\ns3 =\n  addressing_style = virtual",
        "endpoint_url = https://store.invalid\ns3 =\n  addressing_style = virtual",
        "s3 =\n  use_dualstack_endpoint = true",
        f"endpoint_url = {ENDPOINT}\nignore_configured_endpoint_urls = true",
        f"[DEFAULT]\nendpoint_url = {ENDPOINT}",
    ],
)
def test_a_request_goes_where_botocore_sends_it(gpudiff, proxy, config, bucket):
    write_profile(config)
    ours, theirs = first_requests(gpudiff, proxy, bucket)
    assert ours == theirs


def test_a_bucket_cannot_lead_an_ip_address(gpudiff, proxy):
    write_profile("endpoint_url = http://127.0.0.1:9\ns3 =\n  addressing_style = virtual")
    ours, theirs = first_requests(gpudiff, proxy, "weights")
    assert ours == theirs


@pytest.mark.parametrize("region", ["eu-west-1", "cn-north-1", "eusc-de-east-1", "us-iso-east-1"])
def test_regions_and_acceleration_have_botocores_hosts(gpudiff, proxy, monkeypatch, region):
    write_profile("s3 =\n  use_accelerate_endpoint = true" if region == "eu-west-1" else "")
    monkeypatch.setenv("AWS_DEFAULT_REGION", region)
    ours, theirs = first_requests(gpudiff, proxy, "weights")
    assert ours == theirs


def process_line(**fields):
    """A credential_process that counts its runs in its key."""
    reply = {"Version": 1, "SecretAccessKey": "hush", "SessionToken": "from-process"} | fields
    Path("my keys.py").write_text(
        "import json, os\n"
        "open('runs', 'a').write('x')\n"
        f"print(json.dumps({{'AccessKeyId': 'PROCESS%d' % os.path.getsize('runs')}} | {reply!r}))\n"
    )
    return f'credential_process = {sys.executable} "my keys.py"\n'


CONFIG_KEYS = "aws_access_key_id = CONFIG\naws_secret_access_key = s\naws_session_token = from-config\n"
ENVIRONMENT_KEYS = {"AWS_ACCESS_KEY_ID": "VARIABLE", "AWS_SECRET_ACCESS_KEY": "s"}


@pytest.mark.parametrize(
    ("has_file", "has_process", "variables"),
    [
        (True, True, {}),
        (False, True, {}),
        (False, False, {}),
        (True, False, {"AWS_SHARED_CREDENTIALS_FILE": ""}),
        (True, False, {"AWS_SESSION_TOKEN": "of-no-key"}),
        (True, True, ENVIRONMENT_KEYS),
        (True, False, ENVIRONMENT_KEYS | {"AWS_SECURITY_TOKEN": "first", "AWS_SESSION_TOKEN": "second"}),
    ],
)
def test_the_key_is_the_one_that_botocore_takes(gpudiff, proxy, monkeypatch, has_file, has_process, variables):
    config = f"endpoint_url = {ENDPOINT}\n{CONFIG_KEYS}{process_line(AccessKeyId='PROCESS') if has_process else ''}"
    write_profile(config, *([] if has_file else [""]))
    for name, text in variables.items():
        monkeypatch.setenv(name, text)
    ours, theirs = first_requests(gpudiff, proxy, "weights")
    assert ours == theirs


@pytest.mark.parametrize("key", ["role_arn", "sso_role_name", "web_identity_token_file"])
def test_keys_that_a_role_would_replace_are_not_sent_and_the_setting_is_named(gpudiff, proxy, key):
    write_profile(f"endpoint_url = {ENDPOINT}\n{key} = any")
    assert key in gpudiff("inspect", "s3://weights/m.pt", status=2)
    assert proxy.requests
    assert not any("authorization" in request.headers for request in proxy.requests)


@pytest.mark.parametrize(
    ("config", "variables", "name"),
    [
        ("s3 =\n  addressing_style = virtaul", {}, "addressing_style"),
        ("s3 =\n  signature_version = s3", {}, "signature_version"),
        (f"endpoint_url = {ENDPOINT}\ns3 =\n  use_accelerate_endpoint = true", {}, "use_accelerate_endpoint"),
        ("services = lost", {}, "services"),
        ("", {"AWS_PROFILE": "default", "AWS_DEFAULT_PROFILE": "other"}, "AWS_DEFAULT_PROFILE"),
        ("", {"AWS_REGION": "else.invalid/"}, "AWS_REGION"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_refused_by_name(gpudiff, proxy, monkeypatch, config, variables, name):
    write_profile(config)
    for variable, text in variables.items():
        monkeypatch.setenv(variable, text)
    assert name in gpudiff("inspect", "s3://weights/m.pt", status=2)
    assert not proxy.requests


def test_odd_keys_and_their_listings_have_botocores_signature(gpudiff, proxy):
    write_profile(f"endpoint_url = {ENDPOINT}\n{CONFIG_KEYS}", "")
    proxy.answer = lambda request: Reply(403 if "?" in request.path else 404)
    gpudiff("inspect", "s3://weights/epoch=3 lr_1e+0/ünï~%41&b", status=2)
    assert len({request.path for request in proxy.requests}) == 2
    signer = S3SigV4Auth(Credentials("CONFIG", "s", "from-config"), "s3", "eu-west-1")
    for sent in proxy.requests:
        signed = {name: text for name, text in sent.headers.items() if name.startswith("x-amz-")}
        request = AWSRequest("GET", sent.path, signed)
        request.context["timestamp"] = signed["x-amz-date"]
        expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        assert sent.headers["authorization"].endswith(f"Signature={expected}")


@pytest.mark.parametrize("lifetime", [3600, None])
def test_a_credential_process_runs_once_while_its_keys_last(gpudiff, proxy, lifetime):
    expiry = lifetime and (datetime.now(timezone(timedelta(hours=-8))) + timedelta(seconds=lifetime)).isoformat()
    write_profile(f"endpoint_url = {ENDPOINT}\n{process_line(Expiration=expiry)}", "")
    proxy.answer = lambda request: ranged(request, save({"w": torch.ones(9)}))
    gpudiff("stats", "s3://weights/m")
    assert len(proxy.requests) > 1
    assert Path("runs").read_text() == "x"


def test_a_credential_process_runs_again_before_its_keys_expire(gpudiff, proxy):
    line = process_line(Expiration="@")
    soon = "(datetime.now(UTC) + timedelta(seconds=3)).isoformat()"
    Path("my keys.py").write_text("from datetime import *\n" + Path("my keys.py").read_text().replace("'@'", soon))
    write_profile(f"endpoint_url = {ENDPOINT}\n{line}", "")

    def slow_at_first(request):
        time.sleep(3 * (len(proxy.requests) == 1))
        return ranged(request, save({"w": torch.ones(9)}))

    proxy.answer = slow_at_first
    gpudiff("stats", "s3://weights/m")
    assert "PROCESS1/" in proxy.requests[0].headers["authorization"]
    assert "PROCESS1/" not in proxy.requests[1].headers["authorization"]


@pytest.mark.parametrize(
    "fields", [{"Version": 2}, {"Expiration": datetime(2020, 1, 1, tzinfo=UTC).isoformat()}], ids=json.dumps
)
def test_a_credential_process_that_fails_is_named_and_never_quoted(gpudiff, proxy, fields):
    write_profile(process_line(**fields), "")
    message = gpudiff("inspect", "s3://weights/m.pt", status=2)
    assert "credential_process" in message
    assert "hush" not in message
    assert not proxy.requests
