"""HDFS, YARN and S3 on 127.0.0.1, for the tests in services/. `make service-test` gets the jars."""

import contextlib
import ipaddress
import shutil
import threading
from pathlib import Path
from xml.sax.saxutils import escape

import psutil

from engines import assert_same_tables
from fourfold.execution import files, kernel_cache
from processes import ROOT, SPARK_HOME, as_options, free_port, sandbox_in, wait_until

JARS = ROOT / ".services"
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.net.preferIPv4Stack=true"

_ADDRESSES = [
    *(f"yarn.resourcemanager.{each}address" for each in ("", "scheduler.", "webapp.")),
    *(f"yarn.resourcemanager.{each}.address" for each in ("admin", "resource-tracker")),
    *(f"yarn.nodemanager.{each}address" for each in ("", "localizer.", "webapp.")),
]
_SERVER = {
    **dict.fromkeys(_ADDRESSES, "127.0.0.1:0"),
    **{f"yarn.{each}.hostname": "127.0.0.1" for each in ("resourcemanager", "nodemanager")},
    **{f"yarn.{each}.bind-host": "127.0.0.1" for each in ("resourcemanager", "nodemanager")},
    **{f"dfs.namenode.{each}-bind-host": "127.0.0.1" for each in ("rpc", "http")},
    "dfs.replication": 1,
    "dfs.namenode.safemode.extension": 0,
    "dfs.heartbeat.interval": 1,
    "yarn.minicluster.yarn.nodemanager.resource.memory-mb": 16384,
    "yarn.nodemanager.disk-health-checker.enable": "false",
    "yarn.nodemanager.vmem-check-enabled": "false",
    "yarn.nodemanager.pmem-check-enabled": "false",
    "yarn.nodemanager.env-whitelist": "JAVA_HOME,PATH,LANG,TMPDIR,SPARK_LOCAL_IP,NUMBA_CACHE_DIR",
    "yarn.nodemanager.delete.debug-delay-sec": 3600,
    "yarn.resourcemanager.am.max-attempts": 1,
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": 100,
    "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
}
_SIMPLE_PROVIDER = "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"
_CLIENT = ["fs.defaultFS", *_ADDRESSES[:3]]


def site_xml(settings):
    """Hadoop's form of a dictionary."""
    entry = "<property><name>{}</name><value>{}</value></property>\n".format
    entries = "".join(entry(key, escape(str(value))) for key, value in settings.items())
    return f"<configuration>\n{entries}</configuration>\n"


def assert_only_loopback(processes):
    for process in processes:
        with contextlib.suppress(psutil.Error):
            for each in process.net_connections():
                if each.status == psutil.CONN_LISTEN:
                    address = ipaddress.ip_address(each.laddr.ip)
                    assert (getattr(address, "ipv4_mapped", None) or address).is_loopback, each


def upload(folder, uri):
    """Copy a local folder to a store, and return the URI of the copy."""
    with files.at(uri).writing() as path:
        shutil.copytree(folder, path)
    return uri


def assert_same_result(uri, expected):
    with files.at(uri).fetched() as copy:
        assert_same_tables(expected, copy)


class Hadoop:
    """A running mini cluster. `conf` is its HADOOP_CONF_DIR."""

    def __init__(self, server, folder, port):
        self.server, self.folder = server, folder
        self.conf, self.uri = self.folder / "conf", f"hdfs://localhost:{port}"

    def log(self):
        return (self.folder / "log").read_text()[-5000:]

    def wait(self, up):
        def is_ready():
            assert self.server.poll() is None, self.log()
            return (self.folder / "up").exists() == up

        wait_until(is_ready, self.log, seconds=600)

    def go_away(self):
        (self.folder / "outage").touch()
        self.wait(up=False)

    def come_back(self):
        (self.folder / "outage").unlink(missing_ok=True)
        self.wait(up=True)


@contextlib.contextmanager
def hadoop_in(folder):
    """HDFS and YARN. Their containers end with them."""
    port = free_port()
    for name in ("server", "conf"):
        (folder / name).mkdir()
    for name in ("core-site.xml", "yarn-site.xml"):
        (folder / "server" / name).write_text(site_xml(_SERVER))
    jars = [folder / "server", JARS / "cluster" / "*", SPARK_HOME / "jars" / "*"]
    with sandbox_in(folder) as sandbox:
        server = sandbox.start(
            *("sh", "-c", 'exec "$@" > log 2>&1', "sh", "java", *QUICK_JVM.split(), "-Xmx1g"),
            *("--add-opens=java.base/java.lang=ALL-UNNAMED", f"-Djava.io.tmpdir={sandbox.temp}"),
            *("-cp", ":".join(map(str, jars)), Path(__file__).parent / "services/MiniCluster.java"),
            *(port, *_CLIENT),
            NUMBA_CACHE_DIR=kernel_cache.root().parent,  # containers have no home of their own
        )
        cluster = Hadoop(server, folder, port)
        cluster.wait(up=True)
        assert_only_loopback(sandbox.processes())
        yield cluster


class S3:
    """Moto's S3 in this process. It calls `after_change` when a request has changed the bucket."""

    uri = "s3a://bucket"

    def __init__(self):
        from moto.server import create_backend_app

        self.moto, self.port = create_backend_app("s3"), free_port()
        self.after_change, self.one_at_a_time = lambda: None, threading.Lock()
        self.server = None
        # With all of these given, S3A asks no other host for credentials or a region.
        settings = {
            "fs.s3a.endpoint": f"http://127.0.0.1:{self.port}",
            "fs.s3a.endpoint.region": "us-east-1",
            "fs.s3a.path.style.access": "true",
            "fs.s3a.aws.credentials.provider": _SIMPLE_PROVIDER,
            "fs.s3a.access.key": "made-up",
            "fs.s3a.secret.key": "made-up",
            "fs.s3a.attempts.maximum": 1,
            "fs.s3a.retry.limit": 2,
            "fs.s3a.retry.interval": "100ms",
        }
        self.options = as_options(
            {f"spark.hadoop.{key}": value for key, value in settings.items()}
            | {f"spark.{each}.extraClassPath": JARS / "s3" / "*" for each in ("driver", "executor")}
        )

    def __call__(self, environ, start_response):
        with self.one_at_a_time:
            answer = list(self.moto(environ, start_response))
            if environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
                self.after_change()
            return answer

    def objects(self):
        """The content of each key."""
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.s3.models import s3_backends

        keys = s3_backends[DEFAULT_ACCOUNT_ID]["aws"].get_bucket("bucket").keys
        return {name: keys[name].value for name in keys if not name.endswith("/")}

    def go_away(self):
        if self.server:
            self.server.stop()
        self.server = None

    def come_back(self):
        from cheroot.wsgi import Server  # Moto's own server stalls the SDK's uploads

        if not self.server:
            self.server = Server(("127.0.0.1", self.port), self, timeout=300)
            self.server.prepare()
            threading.Thread(target=self.server.serve, daemon=True).start()


@contextlib.contextmanager
def s3_server():
    """A server with one empty bucket."""
    s3 = S3()
    s3.moto.test_client().put("/bucket")
    s3.come_back()
    try:
        yield s3
    finally:
        s3.go_away()
