"""Runs Pact's own verifier on a pact, against a payments service.

    pact_provider.py PACT BREACH

BREACH is `none`, or the way in which the service breaks the pact. It prints the verifier's results.
"""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from pact import Verifier

PACT, BREACH = sys.argv[1:]
STATES = []


class Payments(BaseHTTPRequestHandler):
    def do_GET(self):
        _, kind, order = self.path.split("/")
        if kind == "policies":
            self.answer(200, {"limit": "50" if BREACH == "type" else 50, "currency": "USD"})
        elif "the order was delivered" in STATES:
            self.answer(200, {"id": order, "status": "delivered", "items": []})
        else:
            self.answer(404, {})

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/approvals":
            self.answer(200, {"id": "a7", "state": "APPROVED" if BREACH == "word" else "granted"})
        elif BREACH == "demand" and "reason" not in asked:
            self.answer(422, {"error": "a reason is needed"})
        else:
            self.answer(201, {"id": "re_81", "amount": asked["amount"]})

    def answer(self, status, body):
        text = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json; charset=utf-8")
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass


def set_up(state):
    STATES.append(state)


server = HTTPServer(("127.0.0.1", 0), Payments)
threading.Thread(target=server.serve_forever, daemon=True).start()
verifier = Verifier("payments", host="127.0.0.1").add_transport(
    url=f"http://127.0.0.1:{server.server_port}"
)
verifier.add_source(PACT).state_handler(set_up)
try:
    verifier.verify()
except RuntimeError:
    sys.exit(verifier.output(strip_ansi=True))
print(verifier.output(strip_ansi=True))
