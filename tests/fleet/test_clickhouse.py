"""Reports from real ClickHouse servers, against the same reports from the files."""
import collections
import itertools
import json
import os
import pathlib
import random
import subprocess
import time

import pytest

import clickhouse
import harness
from clickhouse import CLUSTER
from harness import LOCUS, WORKLOADS, background, build, locus, run, wait_until
from profile_file import Sample, make_part

pytestmark = pytest.mark.usefixtures("work")
SECOND = 10**9
MINUTE = 60 * SECOND
START = (time.time_ns() // MINUTE - 120) * MINUTE
HOSTILE = "it's \\ \"x\" `y`); DROP TABLE samples; -- %s {a}\t*[\udcff"
DATABASES = (f"fleet{number}" for number in itertools.count())


@pytest.fixture(scope="module", name="single")
def start_single(tmp_path_factory):
    with clickhouse.servers(tmp_path_factory.mktemp("single"), 1) as found:
        yield found[0]


@pytest.fixture(scope="module", name="pair")
def start_pair(tmp_path_factory):
    with clickhouse.servers(tmp_path_factory.mktemp("pair"), 2) as found:
        yield found


@pytest.fixture(scope="module", name="current")
def start_current(tmp_path_factory):
    with clickhouse.Chdb(tmp_path_factory.mktemp("chdb")) as found:
        yield found


def create_on(shards):
    database = next(DATABASES)
    for shard in shards:
        locus("push", shard.url(database), "--cluster", CLUSTER, "--create")
    return [shard.url(database) for shard in shards]


@pytest.fixture(params=["single", "pair", "current", "current cluster"], name="url")
def new_database(request):
    server = request.getfixturevalue(request.param.split()[0])
    if request.param in ("pair", "current cluster"):
        return create_on(server if request.param == "pair" else [server])[0]
    return server.url(next(DATABASES))


def part(number, host, chance, directory="fleet", **options):
    """Two and a half minutes of two processes, from the middle of a minute."""
    made = [Sample(["main", *chance.choices(["a", "b", "c", HOSTILE], k=chance.randint(0, 5))],
                   chance.choice([10**9 // 999] * 30 + [7]) if number % 2 else 10**9 // 999,
                   1 + at % 2, 0, at * SECOND // 2)
            for at in range(300)]
    os.makedirs(directory, exist_ok=True)
    # The names have the same offsets in every part only if each has all.
    made.append(Sample(["main", "a", "b", "c", HOSTILE], pid=1))
    start = START + number * 3 * MINUTE + 30 * SECOND
    name = time.strftime("%Y%m%dT%H%M%S", time.gmtime(start // SECOND)) + f".{host:03}Z.locus"
    make_part(f"{directory}/{name}", made, start=start + host, duration=150 * SECOND, host=f"web-{host}",
              labels=[("version", str(41 + host % 2)), ("odd", HOSTILE[:-3] if host == 1 else "plain")],
              processes=[("shop", "c0ffee"), (HOSTILE[:15], "")], **options)
    return f"{directory}/{name}"


def make_fleet(hosts=4, parts=2):
    chance = random.Random(1)
    return [part(number, host, chance) for host in range(hosts) for number in range(parts)]


def rows(*arguments):
    """Rows of equal weight come in any order."""
    events = json.loads(locus("report", "--format", "json", *arguments).stdout)["events"]
    assert events and all(event["rows"] for event in events)
    unknown = {"count", "median_ns", "longest_ns", "runnable_ns", "self_allocations", "self_error"}
    return {event["event"]: collections.Counter(str([(key, row[key]) for key in row if key not in unknown])
                                                for row in event["rows"]) for event in events}


def folded(*arguments):
    return sorted(locus("export", "--format", "folded", *arguments).stdout.splitlines())


def total(*arguments):
    return sum(int(line.rpartition(" ")[2]) for line in folded(*arguments))


def test_reports_equal_those_of_the_files(url):
    files = make_fleet()
    assert "sent 301 samples" in locus("push", url, *files).stderr
    window = ["--since", f"@{START // SECOND + 60}", "--until", f"@{START // SECOND + 240}"]
    for flags in ([], ["--by", "host,function"], ["--by", "label,line"], ["--by", "label:version,container,address"],
                  ["--tree", "--hide", "b"], ["--label", "version=42", "--focus", "c"], ["--host", "web-[!1]"], window,
                  ["--label", f"odd={HOSTILE[:-3]}", "--by", "host"], ["--comm", HOSTILE[:15]], ["--container", "c0f"],
                  ["--label", "odd=*DROP TABLE*", "--label", "absent="]):
        assert rows(url, *flags) == rows(*files, *flags), flags
    assert folded(url) == folded(*files)
    by_time = json.loads(locus("report", url, "--by", "time:3m", "--format", "json").stdout)["events"][0]["rows"]
    assert [(row["time_ns"], row["self_samples"]) for row in by_time] == [(0, 4 * 301), (3 * MINUTE, 4 * 301)]
    sides = ["--before-label", "version=41", "--after-label", "version=42", "--format", "json"]
    ours, theirs = (json.loads(locus("diff", source, *sides).stdout) for source in (url, "fleet"))
    assert {row["function"]: row["self_weight"]["change"] for row in ours["functions"]} == {
        row["function"]: row["self_weight"]["change"] for row in theirs["functions"]}


def test_real_programs_with_waits_scripts_and_allocations(url):
    harness.need_root()
    script = (f"{build('locks.c', '-pthread')} 30; {build('allocs.c')} 20000; "
              f"/usr/bin/python3 {WORKLOADS}/languages/torn.py 0.3")
    locus("record", "--wall", "--alloc", "--", "sh", "-c", script)
    locus("push", url)
    for flags in (["-e", "cpu-clock", "--by", "line"], ["-e", "cpu-clock", "--tree", "--interpreter-frames"],
                  ["-e", "alloc"], ["-e", "off-cpu", "--by", "wait,function"], ["-e", "wall"],
                  ["-e", "wall", "--idle-threads", "--by", "wait"]):
        assert rows(url, *flags) == rows(*flags), flags
    locus("view", url, "--comm", "locks", "-o", "page.html")
    locus("export", url, "--format", "pprof", "-o", "out.pb.gz")
    assert sum(sample["count"] for sample in harness.samples(url, "-e", "cpu-clock")) == total("-e", "cpu-clock")


def test_many_groups(url):
    files = make_fleet(hosts=14)
    locus("push", url, *files)
    assert rows(url, "--by", "host,function") == rows(*files, "--by", "host,function")


def test_more_stacks_than_one_statement_can_name(url):
    names = [f"f{at}" for at in range(150)]
    make_part("profile.locus", [Sample(list(pair)) for pair in itertools.product(names, names)], start=START)
    locus("push", url)
    assert folded(url) == folded()


def test_what_is_sent_again_counts_once(pair):
    files = make_fleet()
    database = next(DATABASES)
    # Until the second shard has tables, the first takes all rows. Later copies go to each host's own shard.
    assert "some shards lack the tables" in locus("push", pair[0].url(database), "--cluster", CLUSTER, *files).stderr
    assert "only this server's samples" in locus("report", pair[0].url(database)).stderr
    assert rows(pair[0].url(database)) == rows(*files)
    locus("push", pair[1].url(database), "--cluster", CLUSTER, "--max-size", "1K", *files)
    locus("push", pair[0].url(database), "fleet")
    assert all(int(shard.ask(f"SELECT count() FROM {database}.samples")) > 0 for shard in pair)
    assert rows(pair[0].url(database)) == rows(*files)
    for shard in pair:
        shard.ask(f"OPTIMIZE TABLE {database}.samples FINAL")
    assert rows(pair[1].url(database), "--by", "host") == rows(*files, "--by", "host")


def test_a_stack_is_stored_once_and_a_grown_file_replaces_its_start(single):
    database = next(DATABASES)
    for count in 10, 50, 20:
        make_part("part.locus", [Sample(["main", "work"], time=at) for at in range(count)], start=START)
        locus("push", single.url(database), "part.locus")
    assert total(single.url(database)) == 50
    single.ask(f"SYSTEM STOP MERGES {database}.stacks")
    locus("push", single.url(database), "part.locus", "--label", "host=other")
    assert total(single.url(database), "--host", "other") == 20
    assert single.ask(f"SELECT count() FROM {database}.stacks") == "1"
    single.ask("SYSTEM START MERGES")


def test_totals_are_equal_after_killing_the_pusher_and_a_shard_at_random(tmp_path):
    chance = random.Random(7)
    files = make_fleet(hosts=10, parts=6)
    with clickhouse.servers(tmp_path, 2) as shards:
        urls = create_on(shards)

        def pusher():
            return background(LOCUS, "push", chance.choice(urls), "--follow", "fleet", "--max-size", "1K",
                              "--retry-wait", "5ms", stderr=subprocess.DEVNULL)
        for turn in range(8):
            with pusher():
                time.sleep(chance.uniform(0.05, 0.3))
                if turn % 2:
                    victim = chance.choice(shards)
                    victim.kill()
                    victim.start()
                    time.sleep(chance.uniform(0, 0.1))
        with pusher():
            state = pathlib.Path("fleet/.push-state-clickhouse")
            wait_until(lambda: state.read_text().count(" sent\n") == len(files), "the queue", timeout=200)
        assert rows(urls[0], "--by", "host,function") == rows(*files, "--by", "host,function")
        shards[1].kill()
        for command in ["report"], ["export", "--format", "folded"], ["view"]:
            done = locus(*command, urls[0], status=1)
            assert f"shard at 127.0.0.1:{shards[1].tcp_port} does not answer" in done.stderr and not done.stdout
        assert "cannot connect" in locus("report", urls[1], status=1).stderr


def test_keep_drops_old_days_with_their_stacks(url):
    make_part("old.locus", [Sample(["old"])], start=START - 80 * 24 * 60 * MINUTE, build_id="cd" * 20)
    make_part("new.locus", [Sample(["new"])], start=START)
    locus("push", url, "old.locus", "new.locus")
    assert folded(url) == ["new 1", "old 1"]
    locus("push", url, "--create", "--keep", "7d")
    assert folded(url) == ["new 1"]
    assert "--keep has dropped" in locus("push", url, "old.locus", status=1).stderr
    assert "an hour or more" in locus("push", url, "--keep", 30, status=2).stderr


def test_with_zookeeper_one_push_sets_up_and_prunes_every_shard(tmp_path):
    with clickhouse.zookeeper(tmp_path) as settings, clickhouse.servers(tmp_path, 2, settings) as shards:
        url = shards[0].url("profiles")
        files = make_fleet()
        assert "warning" not in locus("push", url, "--cluster", CLUSTER, *files).stderr
        assert rows(shards[1].url("profiles")) == rows(*files)
        counts = [shard.ask("SELECT count() FROM profiles.samples") for shard in shards]
        for host in range(6):
            make_part("old.locus", [Sample(["old"])], start=START - 80 * 24 * 60 * MINUTE, host=f"web-{host}",
                      build_id="cd" * 20)
            locus("push", url, "old.locus")
        assert "warning" not in locus("push", url, "--create", "--keep", "7d").stderr
        assert [shard.ask("SELECT count() FROM profiles.samples") for shard in shards] == counts and "0" not in counts
        assert shards[0].ask("SELECT count() FROM profiles.all_locations WHERE has(functions, 'old')") == "0"


def test_credentials_and_tls(tmp_path):
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", 2, "-subj", "/CN=db", "-keyout", "key.pem",
        "-out", "db.pem", "-addext", "subjectAltName=IP:127.0.0.1")
    port, = clickhouse.free_ports(1)
    settings = (f"<https_port>{port}</https_port><openSSL><server><verificationMode>none</verificationMode>"
                f"<certificateFile>{os.getcwd()}/db.pem</certificateFile>"
                f"<privateKeyFile>{os.getcwd()}/key.pem</privateKeyFile></server></openSSL>")
    make_part("profile.locus", [Sample(["work"])])
    pathlib.Path("right").write_text(f"Basic guarded:{clickhouse.PASSWORD}\r\n")
    pathlib.Path("wrong").write_text("Basic guarded:not-the-word")
    with clickhouse.servers(tmp_path, 1, settings) as (server,):
        clickhouse.wait_for_port(port, server.process)
        url = f"clickhouses://127.0.0.1:{port}/profiles"
        for command in "push", "report":
            assert "--ca-file" in locus(command, url, "--credentials", "right", status=1).stderr
            said = locus(command, url, "--ca-file", "db.pem", "--credentials", "wrong", status=1).stderr
            assert "denies access" in said and "not-the-word" not in said
            locus(command, url, "--ca-file", "db.pem", "--credentials", "right")


def test_what_cannot_be_answered_says_why(single):
    database = next(DATABASES)
    url = single.url(database)
    assert "has no profiles" in locus("report", url, status=1).stderr
    assert "no cluster 'absent'" in locus("push", url, "--cluster", "absent", "--create", status=1).stderr
    locus("push", url, *make_fleet(1, 1))
    for flags in (["--by", "thread"], ["--by", "waker"], ["--by", "time:1s"], ["--tid", 1], ["--from", 1],
                  ["-e", "live"], ["--critical-path"]):
        assert "needs the files" in locus("report", url, *flags, status=1).stderr
    assert "needs the files" in locus("merge", url, status=1).stderr
    assert "version=41" in locus("report", url, "--label", "version=7", status=1).stderr
    assert "nothing was recorded since" in locus("report", url, "--since", "1m ago", status=1).stderr
    assert "whole minutes" in locus("report", url, "--since", f"@{START // SECOND + 1}").stdout
    assert "database's name" in locus("report", single.url("a.b"), status=2).stderr
    single.ask(f"INSERT INTO {database}.schema VALUES (2, 0)")
    for command in ["report", url], ["push", url, "fleet"]:
        assert "schema version 2" in locus(*command, status=1).stderr
