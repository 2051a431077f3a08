"""Inputs at http:// and https://, from servers that a test scripts."""

import base64
import json
import ssl
import subprocess
from pathlib import Path

import pytest
import torch
from conftest import BINARY, ROOT
from safetensors.torch import save
from servers import Reply, ranged

MODEL = save({"w": torch.arange(100_000.0)})


def site(files):
    def answer(request):
        content = files.get(request.path.split("?")[0])
        return Reply(404) if content is None else ranged(request, content, etag='"1"')

    return answer


def largest(gpudiff, url):
    return gpudiff("stats", url)["models"][0]["tensors"][0]["max"]


def test_an_index_finds_its_shards_beside_it(gpudiff, serve):
    folder = ROOT / "tests/fixtures/sharded"
    server = serve(site({f"/m/{path.name}": path.read_bytes() for path in folder.iterdir()}))
    assert gpudiff("diff", folder, f"{server.url}/m/pytorch_model.bin.index.json")["identical"]
    assert "cannot list a folder" in gpudiff("stats", f"{server.url}/m/", status=2)
    assert "no such file" in gpudiff("stats", f"{server.url}/m/typo.pt", status=2)


@pytest.mark.parametrize("form", ["{}", "../../../..{}", "file://{}"])
def test_a_remote_index_cannot_name_a_local_file(gpudiff, serve, form):
    Path("private.safetensors").write_bytes(MODEL)
    index = {"weight_map": {"w": form.format(Path("private.safetensors").resolve())}}
    server = serve(site({"/model.safetensors.index.json": json.dumps(index).encode()}))
    assert "private.safetensors" in gpudiff("stats", f"{server.url}/model.safetensors.index.json", status=2)


def test_a_redirect_cannot_lead_to_a_local_file_or_go_on_forever(gpudiff, serve):
    Path("private.safetensors").write_bytes(MODEL)
    for target, message in ((Path("private.safetensors").resolve().as_uri(), "not HTTPS"), ("/m.pt", "more than 10")):
        server = serve(lambda request, target=target: Reply(302, headers={"location": target}))
        assert message in gpudiff("stats", f"{server.url}/m.pt", status=2)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda request: Reply(200, MODEL), "ignores range requests"),
        (lambda request: ranged(request, MODEL) if request.range[0] == 0 else Reply(200, MODEL), "ignores range"),
        (lambda request: Reply(200, b"<html>Sign in</html>", {"content-type": "text/html"}), "a web page"),
        (lambda request: ranged(request, MODEL, **{"content-encoding": "gzip"}), "compressed"),
        (lambda request: ranged(request, MODEL, etag=f'"{request.range[0]}"'), "changed while it was read"),
        (lambda request: ranged(request, MODEL + b" " * request.range[0]), "changed while it was read"),
        (lambda request: Reply(429, headers={"retry-after": "3600"}), "would mean waiting 3600 s"),
    ],
)
def test_a_server_that_cannot_be_read_is_named_for_what_it_does(gpudiff, serve, answer, message):
    assert message in gpudiff("stats", serve(answer).url + "/m.safetensors", status=2)


def test_a_server_may_send_less_of_a_range_if_it_says_so(gpudiff, serve):
    def answer(request):
        request.headers["range"] = f"bytes={request.range[0]}-{min(request.range[1], request.range[0] + 9999) - 1}"
        return site({"/m": MODEL})(request)

    assert largest(gpudiff, serve(answer).url + "/m") == 99_999


def test_files_that_differ_only_in_their_query_are_not_one(gpudiff, serve):
    other = save({"w": torch.zeros(100_000)})
    server = serve(lambda r: ranged(r, other if "v=2" in r.path else MODEL) if r.path[:3] == "/m?" else Reply(404))
    report = gpudiff("diff", f"{server.url}/m?v=1&token=hush", f"{server.url}/m?v=2&token=hush")
    assert report["total"]["changed"] == 99_999
    assert "hush" not in json.dumps(report)


def test_a_file_with_no_sign_of_its_version_is_never_reused(gpudiff, serve):
    server = serve(lambda request: ranged(request, MODEL) if request.path == "/m" else Reply(404))
    Path("jobs.json").write_text(json.dumps([{"op": "stats", "inputs": [f"{server.url}/m"]}]))
    assert [gpudiff("--manifest=jobs.json", "--resume")["jobs"][0]["reused"] for _ in range(2)] == [False, False]


def test_a_password_goes_to_its_host_alone(gpudiff, serve):
    storage = serve(site({"/m": MODEL}))
    front = serve(lambda request: Reply(307, headers={"location": storage.url + request.path}))
    report = gpudiff("stats", front.url.replace("://", "://ann:hush@") + "/m")
    assert front.requests[0].headers["authorization"] == "Basic " + base64.b64encode(b"ann:hush").decode()
    assert not any("authorization" in request.headers for request in storage.requests)
    assert report["models"][0]["path"] == f"{front.url}/m"


def test_certificates_are_verified_and_https_stays_https(gpudiff, serve, monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    subprocess.run([*make.split(), "-subj", "/CN=t", "-addext", "subjectAltName=IP:127.0.0.1"], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    server, plain = serve(site({"/m": MODEL}), tls), serve(site({"/m": MODEL}))
    assert "certificate cannot be verified" in gpudiff("stats", f"{server.url}/m", status=2)
    for variable in ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"):
        with monkeypatch.context() as scope:
            scope.setenv(variable, "cert.pem")
            assert largest(gpudiff, f"{server.url}/m") == 99_999
    monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
    assert "cannot be verified" in gpudiff("stats", server.url.replace("127.0.0.1", "localhost") + "/m", status=2)
    server.answer = lambda request: Reply(302, headers={"location": f"{plain.url}/m"})
    assert "not HTTPS" in gpudiff("stats", f"{server.url}/m", status=2)
    assert plain.requests == []


def test_the_proxy_variables_are_followed(gpudiff, serve, monkeypatch):
    origin = serve(site({"/m": MODEL}))
    monkeypatch.setenv("http_proxy", serve(site({f"{origin.url}/m": save({"w": torch.ones(2)})})).url)
    assert largest(gpudiff, f"{origin.url}/m") == 1
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert largest(gpudiff, f"{origin.url}/m") == 99_999


def test_without_libcurl_the_package_is_named_and_local_files_work(gpudiff, serve, monkeypatch):
    monkeypatch.setenv("GPUDIFF_LIBCURL", "./absent.so")
    assert "libcurl4" in gpudiff("stats", serve(site({})).url + "/m", status=2)
    Path("m").write_bytes(MODEL)
    assert largest(gpudiff, "m") == 99_999
    assert "curl" not in subprocess.check_output(["readelf", "-d", BINARY], text=True)
