"""`hf://` paths, through the hub's real client and a stand-in for the hub on loopback."""

import hashlib
import json
import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

COMMIT = "a" * 40
FILES = {f"main/test-{n}.jsonl": json.dumps({"question": f"Say {n}", "answer": n}).encode() for n in range(2)}
FILES["main/train.jsonl"] = b"never fetched"


class Hub(BaseHTTPRequestHandler):
    """Serves the data set lab/sums, at the paths and with the headers that huggingface_hub's source reads."""

    def do_GET(self):
        path = urllib.parse.unquote(self.path.partition("?")[0])
        self.server.paths.append(path)
        name = path.partition("/resolve/")[2].partition("/")[2]
        if path.startswith("/api/datasets/lab/sums/tree/"):
            listing = [
                {"type": "file", "path": name, "size": len(content), "oid": "0" * 40} for name, content in FILES.items()
            ]
            self.answer(200, json.dumps(listing).encode())
        elif path.startswith("/api/datasets/lab/sums"):
            siblings = [{"rfilename": name} for name in FILES]
            self.answer(200, json.dumps({"id": "lab/sums", "sha": COMMIT, "siblings": siblings}).encode())
        elif path.startswith("/datasets/lab/sums/resolve/") and name in FILES:
            self.answer(200, FILES[name], ETag=f'"{hashlib.sha256(FILES[name]).hexdigest()[:40]}"')
        else:
            self.answer(404, b"{}", **{"X-Error-Code": "EntryNotFound"})

    do_HEAD = do_GET

    def answer(self, status, content, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), "X-Repo-Commit": COMMIT, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    def log_message(self, *arguments):
        pass


@pytest.mark.slow
def test_a_file_or_a_glob_is_fetched_once_and_then_read_without_the_hub(lab):
    def planned(path, status=0):
        environments = {"sums": {"kind": "questions", "path": f"hf://datasets/lab/sums/main/{path}"}}
        lab.experiment({"oracle": {"kind": "oracle"}}, environments)
        return lab.command("plan", "exp.yaml", "--json", status=status)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.paths = []
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        lab.environment["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
        assert json.loads(planned("test-*.jsonl").stdout)["trials"] == 2
        assert "cannot get hf://datasets/lab/sums/main/absent.jsonl" in planned("absent.jsonl", status=2).stderr
        hub.shutdown()
    assert all("lab/sums" in path and "train" not in path for path in hub.paths)
    lab.environment["HF_HUB_OFFLINE"] = "1"
    assert json.loads(planned("test-1.jsonl").stdout)["trials"] == 1
