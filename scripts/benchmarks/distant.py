"""A web server whose every reply comes late, and a download from it to compare with."""

import re
import time
from collections.abc import Sequence
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any

from benchmarks.processes import Contender

DELAY_SECONDS = 0.03
PARALLEL_RANGES = 16


class LateRanges(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, files: Sequence[Path], *arguments: Any) -> None:
        self.files = {f"/{path.name}": path for path in files}
        super().__init__(*arguments)

    def do_GET(self) -> None:
        time.sleep(DELAY_SECONDS)
        if self.path not in self.files:
            self.reply(404, {"Content-Length": "0"})
            return
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        count, size = last - first + 1, self.files[self.path].stat().st_size
        self.reply(206, {"Content-Length": str(count), "Content-Range": f"bytes {first}-{last}/{size}", "ETag": '"1"'})
        with self.files[self.path].open("rb") as file:
            self.connection.sendfile(file, first, count)

    def reply(self, status: int, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, text in headers.items():
            self.send_header(name, text)
        self.end_headers()


class DistantServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, files: Sequence[Path]) -> None:
        super().__init__(("127.0.0.1", 0), partial(LateRanges, files))
        self.files = files
        self.urls = [f"http://127.0.0.1:{self.server_port}/{path.name}" for path in files]
        Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def download(self, part_bytes: int | None, folder: Path | None) -> Contender:
        """With curl, in parts of this size or else one for each connection. Without a folder, nothing is kept."""
        parts: list[str] = []
        for url, path in zip(self.urls, self.files, strict=True):
            size = path.stat().st_size
            step = part_bytes or -(-size * len(self.files) // PARALLEL_RANGES)
            for first in range(0, size, step):
                target = str(folder / f"{path.name}.{first}") if folder else "/dev/null"
                parts += ["--next", "--fail", "--range", f"{first}-{min(first + step, size) - 1}", "-o", target, url]
        options = ["--no-progress-meter", "--parallel", "--parallel-immediate", "--parallel-max", str(PARALLEL_RANGES)]
        return Contender(["curl", *options, *parts[1:]], {"no_proxy": "*"})
