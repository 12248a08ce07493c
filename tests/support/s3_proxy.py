"""A server in front of MinIO, which answers as S3 does on a bad day. Every client meets it, in any language."""

import ssl
import subprocess
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


@dataclass
class Answer:
    """With `cut`, the connection is dropped half way through the body."""

    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut: bool = False


def refusal(status, code, **headers):
    return Answer(status, f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode(), headers)


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    @property
    def query(self):
        return parse_qs(urlsplit(self.path).query, keep_blank_values=True)

    def forward(self):
        target = urlsplit(self.path)._replace(scheme="", netloc="").geturl()
        headers = {name: value for name, value in self.headers.items() if name != "Expect" or self.signs("expect")}
        with closing(HTTPConnection(self.server.minio)) as connection:
            connection.request(self.command, target, self.body, headers)
            found = connection.getresponse()
            kept = {name: value for name, value in found.getheaders() if name != "Transfer-Encoding"}
            return Answer(found.status, found.read(), kept)

    def signs(self, text):
        return text in self.headers.get("Authorization", "")

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.answer(self) or self.forward()
        self.send_response_only(answer.status)
        for name, value in ({"Content-Length": len(answer.body)} | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer.body[: len(answer.body) // 2] if answer.cut else answer.body)
        self.close_connection = answer.cut

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET


class Proxy(ThreadingHTTPServer):
    """Set `answer` to a function of a `Request`, which gives an `Answer`, or None to let MinIO answer."""

    request_queue_size = 64

    def __init__(self, minio):
        super().__init__(("127.0.0.1", 0), Request)
        self.minio = urlsplit(minio.endpoint).netloc
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.answer = lambda request: None

    def handle_error(self, request, client_address):
        """Clients hang up when they have read enough, or do not trust the certificate."""

    def use_tls(self, folder):
        """With a certificate that nobody has signed."""
        key, certificate = folder / "key.pem", folder / "certificate.pem"
        options = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=nobody"]
        subprocess.run(["openssl", *options, "-keyout", key, "-out", certificate], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.endpoint = self.endpoint.replace("http:", "https:")


@contextmanager
def proxy_to(minio, tls_folder=None):
    with Proxy(minio) as proxy:
        if tls_folder:
            proxy.use_tls(tls_folder)
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
