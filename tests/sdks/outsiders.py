"""A witness and a timestamping authority that others wrote, behind one port on loopback.

    outsiders.py FOLDER KIND

The witness is witness-log's, and the authority `openssl ts` with a key of some KIND. It prints its
URL and the witness's key, and writes the certificate to trust as FOLDER/ca.pem. A POST to /enrol
makes the witness trust a log's key, and one to /shift moves the witness's clock by some seconds.
"""

import json
import os
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from witness_log import WitnessService

STATE = Path("witness.json")
# For each kind: its key, its digest, and how many certificates stand above its own.
KINDS = {
    "rsa": ("rsa:2048", "sha256", 2),
    "p256": ("ec -pkeyopt ec_paramgen_curve:P-256", "sha256", 1),
    "p384": ("ec -pkeyopt ec_paramgen_curve:P-384", "sha512", 1),
    "self-signed": ("rsa:2048", "sha384", 0),
}
STAMPS = "-addext extendedKeyUsage=critical,timeStamping -addext basicConstraints=CA:FALSE"


def openssl(arguments):
    return subprocess.run(["openssl", *arguments.split()], check=True, capture_output=True).stdout


def make_authority(key, digest, above):
    names = [*["ca", "between"][:above], "tsa"]
    for issuer, name in zip([None, *names], names, strict=False):
        openssl(
            f"req -x509 -newkey {key} -nodes -keyout {name}.key -out {name}.pem"
            + f" -subj /CN=test-{name}"
            + (f" -CA {issuer}.pem -CAkey {issuer}.key" if issuer else "")
            + (f" {STAMPS}" if name == "tsa" else "")
        )
    if not above:
        Path("ca.pem").write_bytes(Path("tsa.pem").read_bytes())
    Path("tsa.cnf").write_text(
        "[tsa]\ndefault_tsa = own\n[own]\nserial = serial\ndefault_policy = 1.2.3.4\n"
        f"signer_cert = tsa.pem\nsigner_key = tsa.key\nsigner_digest = {digest}\ndigests = sha256\n"
        "clock_precision_digits = 3\naccuracy = secs:1\nordering = yes\ntsa_name = yes\n"
        + ("certs = between.pem\n" if above == 2 else "")
    )


class Handler(BaseHTTPRequestHandler):
    seed = os.urandom(32)
    witness = None
    shift = 0

    @classmethod
    def load(cls):
        cls.witness = WitnessService.new("witness.example/w", cls.seed, state_path=str(STATE))

    def enrol(self, key):
        """This witness keeps one key for each log, so its operator replaces that in its state."""
        origin = key.split("+")[0]
        if not self.witness.add_log(origin, key):
            state = json.loads(STATE.read_text())
            next(log for log in state["logs"] if log["origin"] == origin)["log_vkey"] = key
            STATE.write_text(json.dumps(state))
            Handler.witness = None
            self.load()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        status, media_type, answer = 200, "text/plain", b""
        if self.path == "/w/add-checkpoint":
            now = int(time.time()) + self.shift
            status, media_type, text = self.witness.handle_add_checkpoint_http(body.decode(), now)
            answer = text.encode()
        elif self.path == "/tsa":
            Path("query").write_bytes(body)
            media_type = "application/timestamp-reply"
            answer = openssl("ts -reply -config tsa.cnf -queryfile query")
        elif self.path == "/enrol":
            self.enrol(body.decode())
        elif self.path == "/shift":
            Handler.shift = int(body)
        else:
            status = 404
        self.send_response(status)
        self.send_header("content-type", media_type)
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


os.chdir(sys.argv[1])
make_authority(*KINDS[sys.argv[2]])
WitnessService.create_state(str(STATE))
Handler.load()
server = HTTPServer(("127.0.0.1", 0), Handler)
ready = {"url": f"http://127.0.0.1:{server.server_port}", "key": Handler.witness.vkey()}
print(json.dumps(ready), flush=True)
server.serve_forever()
