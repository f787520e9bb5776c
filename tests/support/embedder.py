"""A fake embedding model on loopback, in OpenAI's format. It refuses what real ones refuse."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# A text's vector counts the words of each topic, so two texts can be close without sharing a word.
TOPICS = (("refund", "money", "reimburse"), ("parcel", "shipping", "delivery"), ("lamp", "light", "bulb"))
TOKENS_PER_TEXT = 10


def vector_of(text):
    return [sum(text.lower().count(word) for word in words) + 0.01 for words in TOPICS]


class Embedder:
    def __init__(self, vector_of=vector_of):
        self.vector_of = vector_of
        self.requests = []  # bodies
        self.headers = []
        self.replies = []  # a status and a body each, sent in place of the next replies; None lets one through

    @property
    def texts(self):
        return [text for request in self.requests for text in request["input"]]

    def __enter__(self):
        embedder = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                status, reply = embedder._reply(self.path, self.headers, body)
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.send_header("retry-after", "0")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _reply(self, path, headers, body):
        self.requests.append(body)
        self.headers.append(headers)
        if self.replies and (planned := self.replies.pop(0)):
            return planned
        texts = body["input"]
        if not path.endswith("/v1/embeddings") or "stream" in body or not 0 < len(texts) <= 96 or not all(texts):
            return 400, {"error": {"message": "The fake embedder refuses that."}}
        data = [{"object": "embedding", "index": i, "embedding": self.vector_of(text)} for i, text in enumerate(texts)]
        tokens = TOKENS_PER_TEXT * len(texts)
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return 200, {"object": "list", "model": body["model"], "data": data[::-1], "usage": usage}
