"""Servers on loopback: SeaweedFS for S3, and a small one whose replies a test scripts."""

import contextlib
import http.client
import json
import re
import socket
import subprocess
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

KEY_ID, SECRET = "test-key", "not+a/real=secret"


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None  # The connection is closed after this much of the body.
    stalls: bool = False


@dataclass
class Request:
    path: str
    headers: dict

    @property
    def range(self):
        found = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("range", ""))
        return (int(found[1]), int(found[2]) + 1) if found else None


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        request = Request(self.path, {name.lower(): text for name, text in self.headers.items()})
        self.server.requests.append(request)
        reply = self.server.answer(request)
        self.close_connection = reply is None or reply.cut_at is not None
        if reply is None:
            return
        self.send_response_only(reply.status)
        for name, text in ({"content-length": len(reply.body)} | reply.headers).items():
            self.send_header(name, text)
        self.end_headers()
        if self.command == "GET":
            self.server.bytes_sent += len(reply.body[: reply.cut_at])
            self.wfile.write(reply.body[: reply.cut_at])
        if reply.stalls:
            self.rfile.read(1)  # Until the client gives up.

    do_HEAD = do_CONNECT = do_GET

    def handle(self):
        with contextlib.suppress(OSError):  # gpudiff hangs up on a reply that it does not want.
            super().handle()


class Scripted(ThreadingHTTPServer):
    """Replies with `answer(request)`, or hangs up if that is None."""

    request_queue_size = 128

    def __init__(self, answer, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.requests, self.bytes_sent = answer, [], 0
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def ranged(request, content, **headers):
    """Reply as a web server does."""
    if request.range is None:
        return Reply(200, content, headers)
    begin, end = request.range[0], min(request.range[1], len(content))
    if begin >= end:
        return Reply(416)
    return Reply(206, content[begin:end], {"content-range": f"bytes {begin}-{end - 1}/{len(content)}", **headers})


def forwarded(request, port):
    """Pass a request on as it is, so that its signature holds."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", request.path, headers=request.headers)
        reply = connection.getresponse()
        headers = {name.lower(): text for name, text in reply.getheaders()}
        headers = {name: text for name, text in headers.items() if name not in ("content-length", "transfer-encoding")}
        return Reply(reply.status, reply.read(), headers)


def free_ports(count):
    with contextlib.ExitStack() as sockets:
        return [sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def seaweedfs(folder):
    """Yield a boto3 client, and the port, of a server that checks signatures and has the bucket `models`."""
    identity = {"name": "tests", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = ["weed", "server", "-ip=127.0.0.1", f"-dir={folder}", "-s3", f"-s3.config={folder}/s3.json"]
    command += ["-s3.port.iceberg=0", "-master.telemetry=false", "-master.electionTimeout=200ms"]
    command += ["-master.volumeSizeLimitMB=512", "-volume.max=32", "-volume.minFreeSpace=0"]
    command += [f"-filer.localSocket={folder}/filer", f"-s3.localSocket={folder}/s3"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    client = boto3.client(
        "s3",
        "us-east-1",
        endpoint_url=f"http://127.0.0.1:{ports['s3.port']}",
        aws_access_key_id=KEY_ID,
        aws_secret_access_key=SECRET,
        config=Config(signature_version="s3v4", retries={"total_max_attempts": 4}, proxies={}),
    )
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as server:
        try:
            wait_until_writable(client, server, folder / "log")
            yield client, ports["s3.port"]
        finally:
            server.kill()


def wait_until_writable(client, server, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(BotoCoreError, ClientError):
            client.create_bucket(Bucket="models")
        with contextlib.suppress(BotoCoreError, ClientError):
            client.put_object(Bucket="models", Key="ready", Body=b"x" * 4096)
            return
        time.sleep(0.2)
    raise RuntimeError(f"SeaweedFS did not start:\n{log.read_text()[-3000:]}")


def put(client, key, content):
    """Store an object. For some 15 s after it first takes one, SeaweedFS may fail others while it waits for volumes."""
    deadline = time.monotonic() + 90
    while True:
        try:
            return client.put_object(Bucket="models", Key=key, Body=content)
        except ClientError as error:
            if error.response["Error"]["Code"] not in ("InternalError", "ServiceUnavailable"):
                raise
            if time.monotonic() > deadline:
                raise
        time.sleep(1)
