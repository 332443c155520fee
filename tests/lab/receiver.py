"""A webhook receiver on loopback, for Apprise's `json://`."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        down = self.path in self.server.down
        if not down:
            self.server.messages.setdefault(self.path, []).append(message)
        self.send_response(503 if down else 200)
        self.end_headers()
        # Apprise expects this of Opsgenie.
        self.wfile.write(b'{"requestId": "1"}')

    def log_message(self, *_):
        pass


class Receiver(HTTPServer):
    """Keeps `messages` by path, and refuses the paths in `down`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.messages, self.down = {}, set()
        self.url = f"json://127.0.0.1:{self.server_port}"
        self._direct = mock.patch.dict(os.environ, no_proxy="127.0.0.1")

    def __enter__(self):
        self._direct.start()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self._direct.stop()

    def heard(self, path="/"):
        """All that it was told, as one text."""
        return "\n".join(f"{each['title']}\n{each['message']}" for each in self.messages.get(path, []))
