"""A loopback stand-in for the paid APIs, speaking OpenAI's and Anthropic's wire formats."""

import base64
import contextlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    body: dict
    headers: dict

    @property
    def _parts(self):
        content = self.body["messages"][-1]["content"]
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    @property
    def prompt(self):
        return "\n".join(part["text"] for part in self._parts if part["type"] == "text")

    @property
    def images(self):
        found = []
        for part in self._parts:
            if part["type"] == "image":
                found.append((part["source"]["media_type"], part["source"]["data"]))
            elif part["type"] == "image_url":
                found.append(part["image_url"]["url"].removeprefix("data:").split(";base64,"))
        return [(media_type, base64.b64decode(data)) for media_type, data in found]


def openai_reply(text, finish_reason="stop"):
    return {
        "id": "1",
        "object": "chat.completion",
        "choices": [{"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text}}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 200}},
    }


def anthropic_reply(text, stop_reason="end_turn"):
    return {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "stop_reason": stop_reason,
        "content": [{"type": "thinking", "thinking": "Hmm.", "signature": ""}, {"type": "text", "text": text}],
        "usage": {"input_tokens": 800, "cache_read_input_tokens": 200, "output_tokens": 100},
    }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        call = Call(body, {name.lower(): value for name, value in self.headers.items()})
        self.server.calls.append(call)
        answer = self.server.answer(call)
        if isinstance(answer, str):
            answer = 200, (anthropic_reply if self.path.endswith("/messages") else openai_reply)(answer)
        content = json.dumps(answer[1]).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(answer[0])
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class ModelServer(ThreadingHTTPServer):
    """`answer` gives a reply's text, or a status and a body. By default it echoes the prompt's last word."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.calls = []
        self.answer = lambda call: call.prompt.split()[-1]
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def agent(self, model="openai/small", **settings):
        url = f"http://127.0.0.1:{self.server_port}" + ("/v1" if model.startswith("openai/") else "")
        return {"kind": "chat", "model": model, "base_url": url, "price": {"input": 1, "output": 10}, **settings}

    def handle_error(self, request, client_address):
        """A client that is killed mid-call is expected."""

    def server_close(self):
        self.shutdown()
        super().server_close()
