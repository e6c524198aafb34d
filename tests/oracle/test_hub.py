"""assay beside huggingface_hub and safetensors: one cache, one file format."""

import hashlib
import json
import os
import struct
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub as hf
import pytest
import safetensors
from filelock import FileLock

MODEL = "owner/model"
COMMIT = "c" * 40
BITS = {
    4: "F4",
    6: "F6_E2M3 F6_E3M2",
    8: "BOOL U8 I8 F8_E5M2 F8_E4M3 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ",
    16: "I16 U16 F16 BF16",
    32: "I32 U32 F32",
    64: "C64 F64 I64 U64",
}


def weights_of_every_dtype():
    header, data = {}, b""
    for bits, dtypes in BITS.items():
        for dtype in dtypes.split():
            span = [len(data), len(data) + bits]
            header[dtype] = {"dtype": dtype, "shape": [2, 4], "data_offsets": span}
            data += hashlib.sha512(dtype.encode()).digest()[:bits]
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


FILES = {
    "config.json": b'{"eos_token_id": 2}',
    "tokenizer.json": b"{}",
    "tokenizer_config.json": b"{ }",
    "model.safetensors": weights_of_every_dtype(),
}


def blob_id(name):
    data = FILES[name]
    if name.endswith(".safetensors"):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        name = self.path.rpartition("/")[2]
        status, headers, body = 200, {"X-Repo-Commit": COMMIT}, b""
        if "/tree/" in self.path:
            tree = [
                {"type": "file", "path": file, "size": len(data), "oid": blob_id(file)}
                for file, data in FILES.items()
            ]
            body = json.dumps(tree).encode()
        elif self.path.startswith("/api/"):
            body = json.dumps({"id": MODEL, "sha": COMMIT}).encode()
        elif name in FILES:
            headers["ETag"], body = f'"{blob_id(name)}"', FILES[name]
        else:
            status, headers["X-Error-Code"] = 404, "EntryNotFound"
        self.send_response(status)
        for header in {**headers, "Content-Length": len(body)}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths = []
        server.endpoint = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "hub"


@pytest.fixture
def options(hub, cache):
    return {"cache_dir": cache, "endpoint": hub.endpoint, "token": False}


@pytest.fixture
def start(build_dir, hub, cache):
    def start(**variables):
        env = {"PATH": os.defpath, "HF_HOME": cache.parent, "HF_ENDPOINT": hub.endpoint}
        return subprocess.Popen(
            [build_dir / "checkpoint_probe", MODEL],
            env=env | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


def finish(process):
    output, log = process.communicate(timeout=60)
    assert process.returncode == 0, log
    return output.splitlines()


def test_tensors_equal_those_of_safetensors(start):
    expected = [
        f"{name} {it['dtype']} {it['shape']} {hashlib.sha256(it['data']).hexdigest()}"
        for name, it in safetensors.deserialize(FILES["model.safetensors"])
    ]
    assert finish(start())[2:] == sorted(expected)


def test_huggingface_hub_uses_our_cache_offline(start, cache, options):
    folder = finish(start())[0]
    assert hf.snapshot_download(MODEL, local_files_only=True, **options) == folder
    for name, data in FILES.items():
        with open(hf.hf_hub_download(MODEL, name, local_files_only=True, **options), "rb") as file:
            assert file.read() == data
    assert hf.try_to_load_from_cache(MODEL, "chat_template.jinja", cache) is hf._CACHED_NO_EXIST
    scan = hf.scan_cache_dir(cache)
    assert not scan.warnings
    assert [(it.repo_id, it.nb_files, list(it.refs)) for it in scan.repos] == [(MODEL, 4, ["main"])]


def test_we_use_its_cache_without_a_request(start, hub, options):
    folder = hf.snapshot_download(MODEL, **options)
    hub.paths.clear()
    assert finish(start())[0] == folder
    assert finish(start(HF_HUB_OFFLINE="1"))[0] == folder
    assert hub.paths == []


def test_we_complete_what_it_began(start, hub, options):
    config = hf.hf_hub_download(MODEL, "config.json", **options)
    hub.paths.clear()
    assert finish(start())[0] == os.path.dirname(config)
    assert not any(path.endswith("/config.json") for path in hub.paths)


def test_processes_wait_for_its_lock_and_then_share_one_download(start, hub, cache):
    locks = cache / ".locks" / "models--owner--model"
    with FileLock(locks / f"{blob_id('model.safetensors')}.lock"):
        processes = [start(), start()]
        for process in processes:
            assert any("is fetching model.safetensors" in line for line in process.stderr)
        hub.paths.clear()
    assert finish(processes[0]) == finish(processes[1])
    assert len(hub.paths) == 1
