"""A stand-in for Grafana Pyroscope on loopback. It decodes with libprotobuf, and keeps that server's default limits."""
import collections
import contextlib
import functools
import gzip
import http.server
import json
import re
import ssl
import tempfile
import threading
import time
import uuid

import harness

PUSH_PATH = "/push.v1.PusherService/Push"
CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
COUNT = "process_cpu:samples:count:cpu:nanoseconds"
STATUS_OF = {"invalid_argument": 400, "unauthenticated": 401, "resource_exhausted": 429, "unknown": 500,
             "unavailable": 503}
# What a fault can answer in place of a Reply.
HANG, DROP = "hang", "drop"

Reply = collections.namedtuple("Reply", "status body headers", defaults=("", {}))
Request = collections.namedtuple("Request", "path headers body time")
# A stack is function names, root first. `labels` are those of the series and of the sample together.
Row = collections.namedtuple("Row", "type labels stack value time_ns duration_ns")


def error(code, message, **headers):
    return Reply(STATUS_OF[code], json.dumps({"code": code, "message": message}),
                 {"Content-Type": "application/json", **headers})


class Refusal(Exception):
    pass


def require(condition, message, code="invalid_argument"):
    if not condition:
        raise Refusal(error(code, message))


@functools.cache
def message_types():
    harness.need("protoc")
    try:
        from google.protobuf import descriptor_pb2, message_factory
        from google.protobuf.internal import api_implementation
    except ImportError:
        harness.missing("python3-protobuf")
    assert api_implementation.Type() == "cpp"
    with tempfile.NamedTemporaryFile() as out:
        harness.run("protoc", f"--descriptor_set_out={out.name}", "pyroscope.proto",
                    cwd=harness.ROOT / "tests/support")
        return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(out.read()).file)


def check_labels(labels):
    require(len(labels) <= 30, f"profile series has {len(labels)} label names; limit 30")
    require(labels.get("service_name"), "service name is not provided")
    require(re.fullmatch(r"\w+", labels.get("__name__", ""), re.ASCII), "invalid metric name")
    for name, value in labels.items():
        # The stricter of the server's two settings.
        require(re.fullmatch(r"[a-zA-Z_]\w*", name, re.ASCII), f"invalid label name '{name}'")
        require(len(name) <= 1024, "has label name too long")
        require(len(value.encode()) <= 2048, "has label value too long")


def rows_of(pprof, series_labels):
    text = list(pprof.strings)
    require(text[0] == "", "string 0 should be empty string")
    require(pprof.sample_types, "empty profile")
    require(all("-" not in text[kind.type] for kind in pprof.sample_types), "sample type contains -")
    names = {function.id: text[function.name] for function in pprof.functions}
    frames = {location.id: [names[line.function] for line in location.lines] for location in pprof.locations}
    require(0 not in names and 0 not in frames, "id is 0")
    assert {location.mapping for location in pprof.locations} <= {0, *(mapping.id for mapping in pprof.mappings)}
    period = text[pprof.period_type.type], text[pprof.period_type.unit]
    types = [":".join([series_labels.get("__name__", ""), text[kind.type], text[kind.unit], *period])
             for kind in pprof.sample_types]
    assert all(each.count(":") == 4 for each in types), "no query could name this type"
    check_once = functools.cache(lambda labels: check_labels(dict(labels)))
    for sample in pprof.samples:
        require(len(sample.values) == len(types), "sample value length mismatch")
        labels = {**{text[label.key]: text[label.text] for label in sample.labels}, **series_labels}
        check_once(tuple(labels.items()))
        del labels["__name__"]
        stack = tuple(reversed([name for location in sample.locations for name in frames[location]]))
        for kind, value in zip(types, sample.values):
            yield Row(kind, labels, stack, value, pprof.time_ns, pprof.duration_ns)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        reply = self.server.stand_in.answer(Request(self.path, self.headers, body, time.time()))
        if reply == HANG:
            self.server.stand_in.closing.wait()
        if reply in (HANG, DROP):
            self.close_connection = True
            return
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": len(reply.body.encode())}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body.encode())

    def handle(self):
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            super().handle()

    def log_message(self, *_):
        pass


class StandIn:
    """Its port is taken at once, and refuses connections until start()."""

    def __init__(self):
        self.types = message_types()
        self.requests, self.rows, self.defects = [], [], []
        # Is given each request first. If it returns an answer, nothing is stored.
        self.fault = lambda request: None
        self.max_size, self.max_samples, self.burst = 4 << 20, 16000, 2 << 20
        self.needs_tenant, self.authorization, self.prefix = False, None, ""
        self.points, self.lock, self.closing, self.thread = set(), threading.Lock(), threading.Event(), None
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server.stand_in = self
        self.server.server_bind()
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def start(self, certificate=None, key=None):
        self.server.server_activate()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key)
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
            self.url = self.url.replace("http:", "https:")
        self.thread = threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True)
        self.thread.start()

    def close(self):
        self.closing.set()
        if self.thread:
            self.server.shutdown()
        self.server.server_close()
        assert self.defects == []

    def answer_first(self, *answers):
        """The next requests get these. None lets one through."""
        left = iter(answers)
        self.fault = lambda request: next(left, None)

    def answer(self, request):
        with self.lock:
            self.requests.append(request)
            try:
                return self.fault(request) or self.ingest(request)
            except Refusal as refusal:
                return refusal.args[0]
            except Exception as defect:
                self.defects.append(repr(defect))
                return error("invalid_argument", repr(defect))

    def ingest(self, request):
        if request.path != self.prefix + PUSH_PATH:
            return Reply(404, "404 page not found")
        if request.headers["Authorization"] != self.authorization:
            return Reply(401, "who is that?")
        if request.headers["Content-Type"] != "application/proto":
            return Reply(415)
        require(request.headers["X-Scope-OrgID"] or not self.needs_tenant, "no org id", "unauthenticated")
        for series in self.types["Push"].FromString(request.body).series:
            labels = {pair.name: pair.value for pair in series.labels}
            require(len(labels) == len(series.labels), "has duplicate label name")
            for upload in series.uploads:
                uuid.UUID(upload.id)
                self.store(gzip.decompress(upload.pprof), labels)
        return Reply(200, "", {"Content-Type": "application/proto"})

    def store(self, data, labels):
        require(len(data) <= self.max_size, f"uncompressed profile payload size exceeds limit of {self.max_size} B")
        require(len(data) <= self.burst, "push rate limit (4.0 MiB) exceeded while adding", "resource_exhausted")
        pprof = self.types["Pprof"].FromString(data)
        require(-3600 < pprof.time_ns / 1e9 - time.time() < 600, "profile is outside of ingestion window")
        require(len(pprof.samples) <= self.max_samples, "the profile exceeds the samples count limit")
        rows = list(rows_of(pprof, labels))
        # The real server would store both, and leave one out of its answers.
        points = {(row.type, frozenset(row.labels.items()), row.time_ns // 10**6) for row in rows}
        assert not points & self.points, "two profiles of one series in one millisecond"
        self.points |= points
        self.rows += rows

    def totals(self, key=lambda row: row.stack, kind=COUNT):
        totals = collections.Counter()
        with self.lock:
            for row in self.rows:
                if row.type == kind:
                    totals[key(row)] += row.value
        return totals
