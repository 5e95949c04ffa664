"""Real ClickHouse servers on loopback: Debian's, which scripts/lib/fleet.sh unpacks, and chDB behind an HTTP port."""
import base64
import contextlib
import http.server
import json
import os
import pathlib
import re
import socket
import subprocess
import threading
import time
import urllib.parse
import urllib.request

CACHE = pathlib.Path(os.environ.get("LOCUS_CACHE", "~/.cache/locus-dev")).expanduser()
ROOT = pathlib.Path(__file__).resolve().parents[2]
CLUSTER = "pair"
PASSWORD = "s3cret-word"
# A default that would hide a shard that is down.
USERS = f"""<yandex><profiles><default><skip_unavailable_shards>1</skip_unavailable_shards></default></profiles>
<users>
<default><password/><networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota></default>
<guarded><password>{PASSWORD}</password><networks><ip>127.0.0.1</ip></networks><profile>default</profile>
<quota>default</quota></guarded>
</users><quotas><default/></quotas></yandex>"""


def free_ports(count):
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def cluster_of(ports):
    shards = "".join(f"<shard><replica><host>127.0.0.1</host><port>{port}</port></replica></shard>" for port in ports)
    return f"<remote_servers><{CLUSTER}>{shards}</{CLUSTER}></remote_servers>"


def wait_for_port(port, process):
    deadline = time.monotonic() + 120
    while True:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        assert process.poll() is None and time.monotonic() < deadline, f"{process.args} did not start"
        time.sleep(0.02)


class Reachable:
    http_port = 0

    def url(self, database):
        return f"clickhouse://127.0.0.1:{self.http_port}/{database}"

    def ask(self, statement):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.http_port}/", statement.encode(), timeout=600) as answer:
            return answer.read().decode().strip()


class Server(Reachable):
    def __init__(self, folder, http_port, tcp_port, settings=""):
        self.folder, self.process = pathlib.Path(folder).absolute(), None
        self.http_port, self.tcp_port = http_port, tcp_port
        self.folder.mkdir()
        (self.folder / "users.xml").write_text(USERS)
        (self.folder / "config.xml").write_text(f"""<yandex>
<logger><level>warning</level><log>{self.folder}/log</log></logger><listen_host>127.0.0.1</listen_host>
<http_port>{http_port}</http_port><tcp_port>{tcp_port}</tcp_port><path>{self.folder}/</path>
<users_config>users.xml</users_config><mark_cache_size>1073741824</mark_cache_size>{settings}</yandex>""")
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            [CACHE / "clickhouse/usr/sbin/clickhouse-server", f"--config-file={self.folder}/config.xml"],
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=self.folder)
        for port in self.http_port, self.tcp_port:
            wait_for_port(port, self.process)

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def servers(folder, count, settings=""):
    """With more than one, they are the shards of CLUSTER."""
    ports = free_ports(2 * count)
    with contextlib.ExitStack() as running:
        found = []
        for at in range(count):
            cluster = cluster_of(ports[count:]) if count > 1 else ""
            found.append(Server(f"{folder}/server{at}", ports[at], ports[count + at], cluster + settings))
            running.callback(found[-1].kill)
        yield found


def ask_zookeeper(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=2) as connection:
        connection.sendall(b"srvr")
        return connection.makefile("rb").read()
    return b""


@contextlib.contextmanager
def zookeeper(folder):
    """Gives the settings with which servers use it."""
    port, = free_ports(1)
    settings = pathlib.Path(folder) / "zoo.cfg"
    settings.write_text(f"dataDir={folder}/zoo\nclientPort={port}\n"
                        "clientPortAddress=127.0.0.1\nadmin.enableServer=false\n")
    command = ["java", "-cp", "/usr/share/java/zookeeper.jar", "org.apache.zookeeper.server.ZooKeeperServerMain"]
    with subprocess.Popen([*command, settings], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for_port(port, process)
            # Debian's ClickHouse crashes if its first connection fails.
            while b"Mode:" not in ask_zookeeper(port):
                assert process.poll() is None
                time.sleep(0.1)
            yield (f"<zookeeper><node><host>127.0.0.1</host><port>{port}</port></node></zookeeper>"
                   "<distributed_ddl><path>/ddl</path></distributed_ddl>")
        finally:
            process.kill()


class ChdbHandler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        parameters = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
        if insert := parameters.get("query"):
            rows = self.server.folder / "rows"
            rows.write_bytes(body)
            setting = f"insert_distributed_sync = {parameters['insert_distributed_sync']}"
            body = insert.replace(" FORMAT", f" FROM INFILE '{rows}' SETTINGS {setting} FORMAT").encode()
        print(json.dumps(body.decode()), file=self.server.engine.stdin, flush=True)
        answer = json.loads(self.server.engine.stdout.readline())
        error = re.sub("^.*?(?=Code: )", "", answer.get("error", ""))
        data = error.encode() or base64.b64decode(answer["rows"])
        self.send_response(200 if "rows" in answer else 500)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Chdb(http.server.HTTPServer, Reachable):
    """Its CLUSTER has one shard, which is itself."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), ChdbHandler)
        self.folder, self.http_port = pathlib.Path(folder), self.server_port
        port, = free_ports(1)
        settings = self.folder / "chdb.xml"
        settings.write_text(f"<clickhouse><tcp_port>{port}</tcp_port>{cluster_of([port])}</clickhouse>")
        self.engine = subprocess.Popen(["node", ROOT / "tests/chdb/engine.js", self.folder / "chdb", settings],
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=folder)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self):
        self.shutdown()
        self.engine.kill()
        self.engine.wait()
        super().server_close()
