"""Inputs on a real S3 server, which checks signatures. A proxy in front of it counts bytes and injects faults."""

import itertools
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from conftest import BINARY, ROOT
from safetensors.torch import save, save_file
from servers import KEY_ID, SECRET, Reply, forwarded, put, seaweedfs

pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS is not installed")

ODD = "lr=3e-4 ünï+c%20de&co"
PREFIX = f"s3://models/{ODD}"
LARGE = f"{PREFIX}/large.safetensors"


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    """The files that the bucket has under PREFIX."""
    folder = tmp_path_factory.mktemp("mirror")
    shutil.copytree(
        ROOT / "tests/fixtures", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("seeds", "packed")
    )
    shutil.copytree(ROOT / "tests/fixtures/packed/gptq_4", folder / "gptq")
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("out"))
    torch.manual_seed(0)
    large = {f"layer.{i}": torch.randn(1000, 1500) for i in range(4)}
    save_file(large, folder / "large.safetensors")
    torch.save({name: (x + 0.01).t().contiguous().t() for name, x in large.items()}, folder / "large.pt")
    (folder / "many").mkdir()
    for step in range(1010):
        save_file({"w": torch.arange(8.0) + step}, folder / f"many/epoch=0 step={step}.safetensors")
    return folder


@pytest.fixture(scope="module")
def bucket(tmp_path_factory, mirror):
    with seaweedfs(tmp_path_factory.mktemp("s3")) as (client, port), ThreadPoolExecutor(4) as pool:
        files = [path for path in mirror.rglob("*") if path.is_file()]
        list(pool.map(lambda path: put(client, f"{ODD}/{path.relative_to(mirror)}", path.read_bytes()), files))
        yield client, port


@pytest.fixture(autouse=True)
def proxy(serve, bucket, monkeypatch):
    """Its `fault(request, reply)` gives the reply to each request for a file's values."""

    def answer(request):
        reply = forwarded(request, bucket[1])
        return server.fault(request, reply) if request.range and request.range[0] > 100_000 else reply

    server = serve(answer)
    server.fault = lambda request, reply: reply
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    return server


def assert_same_as_local(gpudiff, mirror, words, status=0):
    local, remote = (gpudiff(*(word.replace("@", str(at)) for word in words), status=status) for at in (mirror, PREFIX))
    assert json.dumps(remote, ensure_ascii=False).replace(PREFIX, str(mirror)) == json.dumps(local, ensure_ascii=False)
    return remote


INPUTS = ["model.safetensors", "sharded", "sharded/", "dcp", "gguf/split-00001-of-00002.gguf", "gguf/blocks.gguf"]
INPUTS += ["objects/legacy.pt", "objects/training.pt", "gptq/model", "large.safetensors", "large.pt"]
INPUTS += ["zero/stage2", "zero/stage3"]


@pytest.mark.parametrize("name", INPUTS)
def test_each_format_gives_its_local_reports(gpudiff, mirror, name):
    for op in ("inspect", "stats", "fingerprint"):
        assert_same_as_local(gpudiff, mirror, [op, f"@/{name}"])
    assert gpudiff("diff", mirror / name, f"{PREFIX}/{name}")["total"]["changed"] == 0


def test_diff_audit_and_file_hashes_give_their_local_reports(gpudiff, mirror):
    assert not assert_same_as_local(gpudiff, mirror, ["diff", "@/large.safetensors", "@/large.pt"])["identical"]
    assert_same_as_local(gpudiff, mirror, ["fingerprint", "--hashes", "@/large.safetensors"])
    audit = assert_same_as_local(gpudiff, mirror, ["audit", "@/examples/run"], status=1)
    assert audit["first_bad"] == f"{PREFIX}/examples/run/step-600.safetensors"


def test_a_listing_of_more_than_one_page_is_whole(gpudiff, mirror, proxy):
    assert len(assert_same_as_local(gpudiff, mirror, ["inspect", "@/many"])["models"]) == 1010
    assert any("continuation-token" in request.path for request in proxy.requests)


def test_writing_ops_read_remote_inputs_and_write_only_here(gpudiff, mirror):
    for at, output in ((mirror, "local/"), (PREFIX, "remote/")):
        gpudiff("cast", f"{at}/gptq/model", "--dtype", "bf16", "-o", output)
    for name in ("model.safetensors", "config.json"):
        assert Path("remote", name).read_bytes() == Path("local", name).read_bytes()
    assert "stay local" in gpudiff("cast", LARGE, "-o", "s3://models/out.safetensors", status=2)
    assert "stay local" in gpudiff("stats", LARGE, "--report", "s3://models/out.json", status=2)
    assert "stay local" in gpudiff("audit", LARGE, "--resume", "--out", "s3://models/history", status=2)
    assert not Path("s3:").exists()


def test_headers_alone_are_fetched_and_values_once(gpudiff, proxy, mirror):
    gpudiff("diff", "--structure-only", LARGE, f"{PREFIX}/large.pt")
    assert proxy.bytes_sent < 300_000
    gpudiff("stats", LARGE)  # Exact quantiles of F32 take several passes.
    assert proxy.bytes_sent < (mirror / "large.safetensors").stat().st_size + 400_000


def test_a_manifest_globs_and_resumes_by_etag(gpudiff, bucket):
    for name in "ab":
        put(bucket[0], f"tunes/{name} 1/model.safetensors", save({"w": torch.ones(4)}))
    jobs = [{"op": "diff", "inputs": ["s3://models/tunes/a 1", "s3://models/tunes/*/model.safetensors"]}]
    Path("sub").mkdir()
    Path("sub/jobs.json").write_text(json.dumps(jobs))

    def reused():
        return {job["id"]: job["reused"] for job in gpudiff("--manifest", "sub/jobs.json", "--resume")["jobs"]}

    assert reused() == {"diff-a 1": False, "diff-b 1": False}
    put(bucket[0], "tunes/a 1/model.safetensors", save({"w": torch.ones(4)}))
    put(bucket[0], "tunes/b 1/model.safetensors", save({"w": torch.zeros(4)}))
    assert reused() == {"diff-a 1": True, "diff-b 1": False}
    assert json.loads(Path("sub/gpudiff-out/diff-b 1.json").read_text())["total"]["changed"] == 4


def test_a_glob_that_cannot_be_listed_fails_its_job_alone(gpudiff, proxy):
    usual = proxy.answer
    proxy.answer = lambda request: Reply(503) if request.path.endswith("prefix=down%2F") else usual(request)
    inputs = ["s3://models/down/*.pt", "s3://nowhere/*.pt", f"{PREFIX}/sharded"]
    Path("jobs.json").write_text(json.dumps([{"op": "stats", "inputs": [path]} for path in inputs]))
    jobs = gpudiff("--manifest", "jobs.json", status=2)["jobs"]
    assert [job["status"] for job in jobs] == ["error", "error", "ok"]
    assert ("503" in jobs[0]["error"], "no such bucket" in jobs[1]["error"]) == (True, True)


def test_keys_come_from_the_shared_files_too(gpudiff, proxy, monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    Path("home/.aws").mkdir(parents=True)
    services = f"s3 =\n  endpoint_url = {proxy.url}\nsqs =\n  endpoint_url = unused\n"
    Path("home/.aws/config").write_text(f"[profile lab]\n  services = own\n[services own]\n{services}")
    keys = f"# mine\r\n[lab]\r\naws_access_key_id={KEY_ID}\r\naws_secret_access_key = {SECRET}\r\n"
    Path("home/.aws/credentials").write_text(keys, "utf-8-sig")
    monkeypatch.setenv("AWS_PROFILE", "lab")
    assert gpudiff("inspect", LARGE)["models"][0]["parameters"] == 6_000_000
    monkeypatch.setenv("AWS_PROFILE", "lap")
    assert "profile 'lap'" in gpudiff("inspect", LARGE, status=2)


@pytest.mark.parametrize(
    ("variable", "text", "message"),
    [
        ("AWS_SECRET_ACCESS_KEY", "mistyped", "the secret key is wrong"),
        ("AWS_ACCESS_KEY_ID", "stranger", "does not know the access key"),
        ("AWS_ACCESS_KEY_ID", "", "no AWS key was found"),
        ("AWS_SECRET_ACCESS_KEY", "", "no secret for it"),
    ],
)
def test_a_wrong_key_has_its_own_message(gpudiff, monkeypatch, variable, text, message):
    monkeypatch.setenv(variable, text)
    for words in (["stats", LARGE], ["audit", f"{PREFIX}/examples/run"]):
        assert message in gpudiff(*words, status=2)


def test_what_is_not_there_is_named(gpudiff):
    assert "no such object" in gpudiff("stats", "s3://models/typo.safetensors", status=2)
    assert "no such bucket" in gpudiff("stats", "s3://typo/model.safetensors", status=2)
    assert "s3://BUCKET/KEY" in gpudiff("stats", "s3://", status=2)
    assert "mount or download" in gpudiff("stats", "gs://models/model.safetensors", status=2)


PASSING_FAULTS = {
    "HTTP 429": lambda reply: Reply(429, headers={"retry-after": "0"}),
    "HTTP 503": lambda reply: Reply(503),
    "connection failed": lambda reply: None,
    "cut short": lambda reply: Reply(reply.status, reply.body, reply.headers, cut_at=len(reply.body) // 2),
    "cut short: it has 10 of": lambda reply: Reply(reply.status, reply.body[:10], reply.headers),
}


@pytest.mark.parametrize("message", PASSING_FAULTS)
def test_a_fault_is_tried_again_within_a_bound(gpudiff, mirror, proxy, message):
    seen = set()

    def fail_once(request, reply):
        is_first = request.range not in seen
        seen.add(request.range)
        return PASSING_FAULTS[message](reply) if is_first else reply

    proxy.fault = fail_once
    assert_same_as_local(gpudiff, mirror, ["fingerprint", "@/large.safetensors"])
    assert len(seen) > 3
    proxy.fault = lambda request, reply: PASSING_FAULTS[message](reply)
    assert message in gpudiff("fingerprint", LARGE, status=2)


def test_a_stalled_server_times_out(gpudiff, proxy, monkeypatch):
    monkeypatch.setenv("GPUDIFF_HTTP_TIMEOUT", "1")
    proxy.fault = lambda request, reply: Reply(reply.status, reply.body, reply.headers, cut_at=5, stalls=True)
    assert "stalled for 1 s" in gpudiff("fingerprint", LARGE, status=2)


def test_a_signal_ends_a_stalled_run(proxy):
    process = subprocess.Popen([BINARY, "fingerprint", LARGE], stderr=subprocess.PIPE, text=True)
    proxy.fault = lambda request, reply: process.terminate() or Reply(206, b"never", cut_at=0, stalls=True)
    assert "interrupted" in process.communicate(timeout=20)[1]
    assert process.returncode == 2


@pytest.mark.parametrize("is_deleted", [False, True])
def test_an_object_that_changes_in_mid_read_is_refused(gpudiff, bucket, proxy, is_deleted):
    client, usual, turn = bucket[0], proxy.answer, itertools.count()
    put(client, "moving.safetensors", save({"w": torch.zeros(1_000_000)}))

    def change_after_the_header(request):
        reply = usual(request)
        if request.range and request.range[1] > 1 and "moving" in request.path and next(turn) == 0:
            put(client, "moving.safetensors", save({"w": torch.ones(1_000_000)}))
            if is_deleted:
                client.delete_object(Bucket="models", Key="moving.safetensors")
        return reply

    proxy.answer = change_after_the_header
    assert "while it was read" in gpudiff("stats", "s3://models/moving.safetensors", status=2)


def test_a_network_fault_at_any_request_is_never_a_bad_checkpoint(gpudiff, bucket, proxy):
    for step in range(100, 500, 100):
        content = (ROOT / f"examples/run/step-{step}.safetensors").read_bytes()
        put(bucket[0], f"sound/checkpoint-{step}/model.safetensors", content)
        put(bucket[0], f"sound/checkpoint-{step}/trainer_state.json", json.dumps({"global_step": step}))
    sound, usual = gpudiff("audit", "s3://models/sound"), proxy.answer
    assert sound["last_good"] == "s3://models/sound/checkpoint-400"
    for failing in range(len(proxy.requests)):
        turn = itertools.count()
        proxy.answer = lambda request, turn=turn, at=failing: Reply(500) if next(turn) == at else usual(request)
        command = [BINARY, "audit", "s3://models/sound", "--resume", f"--out={failing}", "--json"]
        done = subprocess.run(["env", "GPUDIFF_HTTP_ATTEMPTS=1", *command], capture_output=True, text=True, check=False)
        # What was only fetched ahead is asked for again.
        assert json.loads(done.stdout) == sound if done.returncode == 0 else done.returncode == 2, done.stdout
        assert done.returncode == 0 or "HTTP 500" in done.stderr
        proxy.answer = usual
        assert gpudiff(*command[1:]) == sound


def test_a_signed_address_works_and_its_signature_is_kept_nowhere(gpudiff, bucket, mirror):
    url = bucket[0].generate_presigned_url("get_object", {"Bucket": "models", "Key": f"{ODD}/large.safetensors"})
    signature = url.split("X-Amz-Signature=")[1]
    jobs = [{"op": "diff", "inputs": [str(mirror / "large.safetensors"), url], "check": True, "report": "d.html"}]
    jobs += [{"op": "audit", "inputs": [url]}, {"op": "cast", "inputs": [url], "output": "cast/"}]
    jobs += [{"op": "stats", "inputs": [url.replace("large", "other")]}]
    command = [BINARY, "--manifest", "-", "--resume", "-v", "--report=summary.xml"]
    done = subprocess.run(command, input=json.dumps(jobs), capture_output=True, text=True, check=False)
    summary = json.loads(Path("gpudiff-out/summary.json").read_text())
    assert [job["status"] for job in summary["jobs"]] == ["ok", "ok", "ok", "error"]
    assert "access is denied" in summary["jobs"][3]["error"]
    kept = [path.read_bytes() for path in Path().rglob("*") if path.is_file()] + [(done.stdout + done.stderr).encode()]
    assert len(kept) > 8
    assert not any(secret.encode() in content for content in kept for secret in (signature, KEY_ID, SECRET))
