"""A job queue in etcd. POST /jobs/NAME queues a text, and GET /jobs/NAME gives its result."""

import base64
import json
import signal
import socketserver
import ssl
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler


class Store:
    """The linked etcd, through its JSON gateway."""

    def load(self, *_):
        """Reads the link. Drover sends SIGHUP when the endpoints or the credentials have changed."""
        with open("live/store.json") as file:
            link = json.load(file)
        tls = ssl.create_default_context(cafile=link["ca"])
        tls.load_cert_chain(link["cert"], link["key"])
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
        self.endpoints, self.prefix = link["endpoints"].split(), link["prefix"] + "/"

    def call(self, verb, **fields):
        """Tries each endpoint. Every call here can be repeated."""
        body = json.dumps({name: base64.b64encode(text.encode()).decode() for name, text in fields.items()}).encode()
        for endpoint in self.endpoints * 2:
            try:
                with self.opener.open(f"{endpoint}/v3/kv/{verb}", body, timeout=3) as answer:
                    return json.load(answer)
            except OSError as error:
                failure = error
        raise failure

    def put(self, key, value):
        self.call("put", key=self.prefix + key, value=value)

    def delete(self, key):
        self.call("deleterange", key=self.prefix + key)

    def between(self, first, end):
        found = self.call("range", key=self.prefix + first, range_end=self.prefix + end).get("kvs", [])
        text = lambda coded: base64.b64decode(coded).decode()
        return {text(pair["key"])[len(self.prefix):]: text(pair.get("value", "")) for pair in found}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/ready":
            return self.answer(200, "ready")
        key = "result/" + self.path.removeprefix("/jobs/")
        result = store.between(key, key + "\0").get(key)
        self.answer(200 if result else 404, result or "no result yet")

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        store.put("queue/" + self.path.removeprefix("/jobs/"), text)
        self.answer(202, "queued")

    def answer(self, status, text):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode() + b"\n")

    def log_message(self, *_):
        pass


def work(pause):
    while True:
        try:
            for key, text in store.between("queue/", "queue0").items():
                store.put("result/" + key.removeprefix("queue/"), f"{len(text.split())} words")
                store.delete(key)
        except OSError as error:
            print("the store does not answer:", error)
        time.sleep(pause)


role, address, port, *rest = sys.argv[1:]
store = Store()
signal.signal(signal.SIGHUP, store.load)
store.load()
if role == "worker":
    threading.Thread(target=work, args=[int(rest[0]) / 1000], daemon=True).start()
socketserver.ThreadingTCPServer.allow_reuse_address = True
socketserver.ThreadingTCPServer((address, int(port)), Handler).serve_forever()
