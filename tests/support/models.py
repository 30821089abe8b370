"""A loopback stand-in for the paid APIs, speaking OpenAI's and Anthropic's wire formats."""

import base64
import contextlib
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    body: dict
    headers: dict
    path: str
    content: bytes
    at: float = field(default_factory=time.monotonic)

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


def tool_reply(call, name, arguments):
    if call.path.endswith("/messages"):
        block = {"type": "tool_use", "id": "call-1", "name": name, "input": arguments}
        return 200, anthropic_reply("", "tool_use") | {"content": [block]}
    reply = openai_reply(None, "tool_calls")
    function = {"name": name, "arguments": json.dumps(arguments)}
    reply["choices"][0]["message"]["tool_calls"] = [{"id": "call-1", "type": "function", "function": function}]
    return 200, reply


@dataclass
class Stream:
    events: list
    broken: bool = False

    def encode(self):
        named = ((f"event: {event['type']}\n" if "type" in event else "", json.dumps(event)) for event in self.events)
        return "".join(f"{name}data: {data}\n\n" for name, data in named).encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(sent) if sent.startswith(b"{") else {}
        call = Call(body, {name.lower(): value for name, value in self.headers.items()}, self.path, sent)
        self.server.calls.append(call)
        answer = self.server.answer(call)
        if isinstance(answer, str):
            answer = 200, (anthropic_reply if self.path.endswith("/messages") else openai_reply)(answer)
        streamed = isinstance(answer, Stream)
        self.close_connection = answer is None or (streamed and answer.broken)
        if answer is None:
            return
        status, content, *more = (200, answer.encode()) if streamed else answer
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        kind = "text/event-stream" if streamed else "application/json"
        headers = {"Content-Type": kind, "Content-Length": len(content) + self.close_connection, **dict(*more)}
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class ModelServer(ThreadingHTTPServer):
    """`answer` gives a reply's text; a status, JSON or bytes, and perhaps headers; a `Stream`; or None to hang up.

    By default it echoes the prompt's last word.
    """

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.calls = []
        self.answer = lambda call: call.prompt.split()[-1]
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}"

    def agent(self, model="openai/small", **settings):
        url = self.url + ("/v1" if model.startswith("openai/") else "")
        return {"kind": "chat", "model": model, "base_url": url, "price": {"input": 1, "output": 10}, **settings}

    def handle_error(self, request, client_address):
        """A client that is killed mid-call is expected."""

    def server_close(self):
        self.shutdown()
        super().server_close()
