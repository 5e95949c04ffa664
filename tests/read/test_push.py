"""locus push, against a stand-in for Pyroscope that is up, down, slow or failing."""
import base64
import collections
import contextlib
import email.utils
import fcntl
import gzip
import itertools
import os
import pathlib
import re
import signal
import subprocess
import time

import pytest

import harness
import profile_file
import pyroscope
from harness import LOCUS, locus, run, wait_until
from profile_file import Sample
from pyroscope import COUNT, CPU, DROP, HANG, Reply, error

QUICK = ["--retry-wait", "2ms"]
SECOND = 10**9
SECRET = "hunter2-Zq8/+x"


@pytest.fixture
def unstarted(work, monkeypatch):
    monkeypatch.delenv("LOCUS_PUSH_CREDENTIALS", raising=False)
    os.mkdir("queue")
    with contextlib.closing(pyroscope.StandIn()) as stand_in:
        yield stand_in


@pytest.fixture
def server(unstarted):
    unstarted.start()
    return unstarted


def make(path, samples, **options):
    return profile_file.make_part(path, samples, target=f"app --password={SECRET}", **options)


def one(name="work"):
    return [Sample(["main", name])]


def many(count, root="main", length=8):
    """That many different stacks."""
    names = [f"f{at}".ljust(length, "x") for at in range(int(count**0.5) + 1)]
    return [Sample([root, *pair]) for pair in itertools.islice(itertools.product(names, names), count)]


def part_path(number):
    return f"queue/20261225T03{number // 60:02}{number % 60:02}.000Z.locus"


def part(number, samples=None, **options):
    start = (time.time_ns() // SECOND - 3000 + number * 20) * SECOND + number * 10**6
    return make(part_path(number), samples or one(f"part{number}"), **{"start": start, **options})


def push(server, *arguments, **options):
    return locus("push", server.url, *QUICK, *arguments, **options).stderr


def log():
    return pathlib.Path("push.log").read_text()


def wait_for_log(text):
    wait_until(lambda: text in log(), f"'{text}' in the log")


def wait_for_totals(server, expected):
    wait_until(lambda: server.totals().total() >= expected.total(), "the samples")
    assert server.totals() == expected


@contextlib.contextmanager
def following(server, *arguments, prefix=(LOCUS,), quick=QUICK):
    """At the end of the block it is told to stop, and must, unless the test has ended it."""
    with open("push.log", "w") as out, harness.background(
            *prefix, "push", server.url, "--follow", "queue", *quick, *arguments, stderr=out) as pusher:
        wait_until(lambda: "sending the finished files" in log() or pusher.poll() is not None, "the pusher")
        yield pusher
        if pusher.returncode != -signal.SIGKILL:
            pusher.terminate()
            assert pusher.wait(timeout=60) == 0, log()


# What arrives


def test_a_recording_arrives_whole(server):
    found = harness.record("-F", "4000", "--", harness.build("shares.c"), "10")
    assert f"profile.locus: sent {len(found):,} samples" in push(server)
    assert server.totals().total() == len(found)
    assert server.totals(kind=CPU).total() == harness.weight(found)
    in_half = sum(1 for sample in found if sample["frames"] and sample["frames"][0]["function"] == "half")
    assert server.totals(lambda row: row.stack[-3:])["main", "outer", "half"] == pytest.approx(in_half, rel=0.1)
    assert in_half > 0
    assert {"service_name": "locus", "host": os.uname().nodename, "process": "shares"}.items() <= next(
        row.labels for row in server.rows if "half" in row.stack).items()


def test_samples_are_labelled_by_host_container_and_process_but_not_by_pid(server):
    processes = [("java", "c0ffee"), ("java", "c0ffee"), ("java", "beef"), ("sh", ""), ("kworker/0:1", ""),
                 ("kworker/u8:2", ""), ("bad\udcffname", "")]
    make("a.locus", [Sample(["main"], pid=pid) for pid in range(1, 8)], processes=processes,
         labels=[("service_name", "shop"), ("zone", "eu"), ("stage", "test")])
    push(server, "a.locus", "--label", "stage=live=yes")
    common = {"service_name": "shop", "host": "alpha", "zone": "eu", "stage": "live=yes"}
    assert server.totals(lambda row: frozenset(row.labels.items())) == {
        frozenset({**common, **labels}.items()): count for labels, count in [
            ({"process": "java", "container": "c0ffee"}, 2), ({"process": "java", "container": "beef"}, 1),
            ({"process": "sh"}, 1), ({"process": "kworker"}, 2), ({"process": "bad\ufffdname"}, 1)]}


def test_labels_are_fitted_to_the_servers_rules(server):
    labels = [("app.kubernetes.io/name", "a"), ("1st", "b"), ("__name__", "c"), ("process", "d"), ("empty", ""),
              ("long", "€" * 1000), ("n" * 2000, "e"), *((f"extra{at}", "f") for at in range(20))]
    make("a.locus", one(), labels=labels, processes=[("app", "c0ffee")])
    assert "leaving out the label extra19" in push(server, "a.locus")
    assert server.rows[0].labels == {
        "service_name": "locus", "host": "alpha", "process": "app", "container": "c0ffee", "label_1st": "b",
        "app_kubernetes_io_name": "a", "label___name__": "c", "label_process": "d", "long": "€" * 682, "n" * 1024: "e",
        **{f"extra{at}": "f" for at in range(19)}}


def test_each_event_has_a_profile_type_of_its_own(server):
    make("a.locus", [Sample(["main"], period=10 + event, event=event) for event in range(3)],
         events=("cache-misses:u", "cpu-clock", "task-clock"))
    push(server, "a.locus")
    assert {row.type: row.value for row in server.rows} == {
        CPU: 11, COUNT: 1, "perf_cache_misses_u:cache_misses_u:count:cache_misses_u:count": 10,
        "perf_cache_misses_u:samples:count:cache_misses_u:count": 1,
        "perf_task_clock:task_clock:count:task_clock:count": 12, "perf_task_clock:samples:count:task_clock:count": 1}


def test_memory_has_pyroscopes_names_for_it(server):
    found = harness.record("--alloc", "--", harness.build("allocs.c"), 40000)
    push(server)
    for event, kind in (("alloc", "alloc_space"), ("live", "inuse_space")):
        stored = harness.weight(found, lambda sample, event=event: sample["event"] == event)
        assert server.totals(kind=f"memory:{kind}:bytes:space:bytes").total() == stored > 0


def test_waiting_time_has_pyroscopes_name_for_it(server):
    found = harness.record("--off-cpu", "--", "sleep", "0.2")
    push(server)
    waited = harness.weight(found, lambda sample: sample["event"] == "off-cpu")
    assert server.totals(kind="off_cpu:off_cpu:nanoseconds::").total() == waited > 0


def test_a_long_part_arrives_minute_by_minute_from_its_own_beginning(server):
    start = time.time_ns() - 86400 * SECOND
    begin = 86000 * SECOND
    make("a.locus", [Sample(["main"], time=begin + at * SECOND) for at in (0, 59, 60, 179, 180)], start=start,
         begin=begin, duration=180 * SECOND)
    push(server, "a.locus")
    assert server.totals(lambda row: (row.time_ns - start - begin, row.duration_ns)) == {
        (0, 60 * SECOND): 2, (60 * SECOND, 60 * SECOND): 1, (120 * SECOND, 60 * SECOND): 2}


def test_a_directory_is_sent_once_with_each_part_at_its_own_time(server):
    start = time.time_ns() - 1000 * SECOND
    for number, begin in enumerate([0, 700 * SECOND]):
        part(number, [Sample([f"part{number}"], time=begin)], start=start, begin=begin, build_id=f"0{number}" * 20)
    push(server, "queue")
    assert server.totals(lambda row: (row.stack, row.time_ns - start)) == {
        (("part0",), 0): 1, (("part1",), 700 * SECOND): 1}


def test_an_old_profile_is_refused_with_a_remedy_that_works(server):
    make("old.locus", one("old"), start=time.time_ns() - 7200 * SECOND)
    expected = make("new.locus", one("new"))
    pathlib.Path("junk").write_text("junk")
    said = push(server, "old.locus", "junk", "absent", "new.locus", status=1)
    assert all(words in said for words in ["too old", "--now", "junk is not", "absent", "3 of the 4 files"]), said
    assert server.totals() == expected and len(server.requests) == 2
    before = time.time_ns()
    push(server, "--now", "old.locus")
    assert before <= server.rows[-1].time_ns + SECOND <= time.time_ns() and server.rows[-1].stack[-1] == "old"


@pytest.mark.parametrize("samples", [many(17000), many(100, length=250000)], ids=["stacks", "bytes"])
def test_a_large_profile_keeps_within_the_default_limits(server, samples):
    expected = make("a.locus", samples)
    assert "warning" not in push(server, "a.locus")
    assert server.totals() == expected and len(server.requests) > 1


@pytest.mark.parametrize("limit", ["proxy", "max_size", "max_samples", "burst"])
def test_what_is_too_large_for_a_stricter_server_is_split(server, limit):
    expected = make("a.locus", many(900, length=4000))
    if limit == "proxy":
        server.fault = lambda request: len(request.body) > 2500 and Reply(413, "<html>")
    else:
        setattr(server, limit, {"max_size": 50000, "max_samples": 200, "burst": 100000}[limit])
    push(server, "a.locus")
    assert server.totals() == expected and len(server.requests) > 2


def test_one_stack_that_is_too_large_costs_no_other(server):
    expected = make("a.locus", [*many(20), Sample(["main", "g" * 50000]), *many(20, root="other")])
    del expected["main", "g" * 50000]
    server.max_size = 20000
    assert "sent 40 samples, and the server refused 1" in push(server, "a.locus", status=1)
    assert server.totals() == expected


# Addresses, TLS and credentials


@pytest.mark.parametrize("path", ["/pyroscope", "/pyroscope/", "/pyroscope" + pyroscope.PUSH_PATH])
def test_the_url_may_have_a_path_and_the_tenant_is_a_header(server, path):
    make("profile.locus", one())
    server.prefix, server.needs_tenant = "/pyroscope", True
    assert "check the URL" in push(server, status=1)
    assert "--tenant" in locus("push", server.url + path, status=1).stderr
    locus("push", server.url + path, "--tenant", "team-1")
    assert server.requests[-1].headers["X-Scope-OrgID"] == "team-1" and len(server.requests) == 3


@pytest.mark.parametrize("arguments, named", [
    ([], "URL is required"), (["profile.locus"], "https://"), (["file:///dev/null"], "https://"),
    (["http://"], "host"), (["http://127.0.0.1:99999"], "port"), (["http://me:{secret}@{host}"], "--credentials"),
    (["{url}/?token={secret}"], "query"), (["{url}", "--tenant", "a\r\nX: b"], "--tenant"),
    (["{url}", "--label", "a"], "KEY=VALUE"), (["{url}", "--follow", "queue", "profile.locus"], "--follow"),
    (["{url}", "--state", "s"], "--follow"), (["{url}", "--ca-file", "ca.pem"], "https://"),
    (["{url}", "--max-size", "1"], "--max-size"), (["{url}", "--retry-wait", "0"], "--retry-wait"),
    (["{url}", "--retries", "many"], "--retries")])
def test_wrong_usage_sends_nothing_and_repeats_no_secret(server, arguments, named):
    make("profile.locus", one())
    words = [word.format(url=server.url, host=server.url[7:], secret=SECRET) for word in arguments]
    said = locus("push", *words, status=2).stderr
    assert named in said and "hunter2" not in said and not server.requests


def make_certificate(name, *options):
    harness.need("openssl")
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-days", "2",
        "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem", *options)


@pytest.mark.parametrize("names, authority, is_trusted", [
    ("IP:127.0.0.1", "ca.pem", True), ("IP:127.0.0.1", None, False), ("IP:127.0.0.1", "other.pem", False),
    ("IP:127.0.0.1", "profile.locus", False), ("DNS:elsewhere.invalid", "ca.pem", False)])
def test_tls_is_verified(unstarted, names, authority, is_trusted):
    make_certificate("ca")
    make_certificate("other")
    make_certificate("server", "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", f"subjectAltName={names}")
    unstarted.start("server.pem", "server.key")
    expected = make("profile.locus", one())
    said = push(unstarted, *(["--ca-file", authority] if authority else []), status=0 if is_trusted else 1)
    assert unstarted.totals() == (expected if is_trusted else {})
    assert is_trusted or ("certificate" in said and "trying again" not in said and not unstarted.requests)


CREDENTIALS = {f"Basic me:{SECRET}:": "Basic " + base64.b64encode(f"me:{SECRET}:".encode()).decode(),
               f"bearer {SECRET}": f"Bearer {SECRET}"}


@pytest.mark.parametrize("line", CREDENTIALS)
@pytest.mark.parametrize("source", ["file", "pipe", "environment"])
def test_credentials_go_into_their_header_and_nowhere_else(server, line, source):
    expected = make("profile.locus", one())
    server.authorization = CREDENTIALS[line]
    assert "--credentials" in push(server, status=1)
    pathlib.Path("secret").write_text("none" if source == "environment" else line + "\r\n")
    said = push(server, "--credentials", "/dev/stdin" if source == "pipe" else "secret", input=line,
                env={**os.environ, "LOCUS_PUSH_CREDENTIALS": line if source == "environment" else "Bearer other"})
    assert server.totals() == expected and len(server.requests) == 2
    (series,) = server.types["Push"].FromString(server.requests[-1].body).series
    # The profile's own command line holds the secret too.
    assert b"hunter2" not in said.encode() + server.requests[-1].body + gzip.decompress(
        series.uploads[0].pprof)


@pytest.mark.parametrize("line", CREDENTIALS)
@pytest.mark.parametrize("status", [200, 307, 400, 401, 413, 429, 500])
def test_a_reply_that_repeats_the_credentials_is_not_shown_and_no_redirect_is_followed(server, line, status):
    make("profile.locus", one())

    def echo(request):
        words = f"ECHO {request.headers['Authorization']} {SECRET}"
        return Reply(status, f'"invalid_argument" {words}',
                     {"Content-Type": words, "Location": f"{server.url}/ECHO", "WWW-Authenticate": words})

    server.fault = echo
    said = push(server, "--retries", "1", env={**os.environ, "LOCUS_PUSH_CREDENTIALS": line}, status=1)
    assert f"HTTP {status}" in said and not re.search("ECHO|hunter2|bWU6", said)
    assert {request.path for request in server.requests} == {pyroscope.PUSH_PATH}


def test_without_credentials_a_reply_is_shown_but_cannot_steer_the_terminal(server):
    make("profile.locus", one())
    server.answer_first(error("invalid_argument", "x")._replace(body='"invalid_argument"' + "." * 9999 + "\x1b[2Jwhy"))
    said = push(server, status=1)
    assert "\\x1b[2Jwhy" in said and len(said) < 1000


@pytest.mark.parametrize("text", [SECRET, f"Basic {SECRET}", f"Bearer {SECRET}\nX-Other: 1", "", None])
def test_malformed_credentials_are_not_quoted(server, text):
    make("profile.locus", one())
    if text is not None:
        pathlib.Path("hunter2").write_text(text)
    said = push(server, "--credentials", "hunter2", status=1)
    assert "--credentials" in said and "hunter2" not in said and not server.requests


def test_only_push_loads_libcurl(server):
    make("profile.locus", one())
    tracing = {**os.environ, "LD_DEBUG": "files"}
    assert "libcurl" in push(server, env=tracing)
    assert "libcurl" not in locus("report", env=tracing).stderr


# A server that is down, slow or failing


def test_passing_failures_are_retried_with_the_same_request(server):
    expected = make("profile.locus", one())
    failures = [error("unavailable", "later"), Reply(502), DROP, error("unknown", "oops"), Reply(504), Reply(408)]
    server.answer_first(*failures)
    push(server, "--retries", len(failures))
    assert server.totals() == expected
    assert [request.body for request in server.requests] == [server.requests[0].body] * 7


def test_waits_grow_and_retries_end(server):
    make("profile.locus", one())
    server.fault = lambda request: Reply(503)
    said = locus("push", server.url, "--retry-wait", "20ms", status=1).stderr
    times = [request.time for request in server.requests]
    assert len(times) == 6 and said.count("HTTP 503") == 2
    assert all(times[at + 1] - times[at] >= 0.01 * 2**at for at in range(5))


def test_a_server_that_is_down_or_never_answers_is_named(unstarted):
    make("profile.locus", one())
    assert f"to {unstarted.url}: cannot connect: Connection refused" in push(unstarted, status=1)
    unstarted.fault = lambda request: HANG
    unstarted.start()
    assert "no reply within 100 ms" in push(unstarted, "--timeout", "100ms", "--retries", "1", status=1)


@pytest.mark.parametrize("status, as_date", [(429, False), (429, True), (503, False)])
def test_retry_after_is_honoured(server, status, as_date):
    expected = make("profile.locus", one())
    not_before = []

    def throttle(request):
        if not_before:
            return None
        not_before.append(int(request.time) + 2 if as_date else request.time + 1)
        return Reply(status, "", {"Retry-After": email.utils.formatdate(not_before[0], usegmt=True) if as_date else 1})

    server.fault = throttle
    push(server)
    assert server.totals() == expected and server.requests[1].time >= not_before[0]


# The directory as a queue


def test_follow_sends_each_file_once_it_is_finished(server):
    expected = part(1) + part(0)
    make("queue/profile.locus", one("stranger"))
    part(2)
    with open(part_path(2)) as unfinished:
        fcntl.flock(unfinished, fcntl.LOCK_EX)
        with following(server):
            expected += part(3)
            wait_for_totals(server, expected)
            unfinished.close()
            wait_for_totals(server, expected + collections.Counter([("main", "part2")]))
    assert [row.stack[-1] for row in server.rows if row.type == COUNT] == ["part0", "part1", "part3", "part2"]


def test_a_restart_repeats_nothing_and_skips_nothing_even_if_the_clock_went_back(server):
    expected = part(5)
    with following(server):
        wait_for_log(f"{part_path(5)}: sent")
    with open("queue/.push-state", "a") as state:
        state.write(os.path.basename(part_path(6)) + " 1")
    expected += part(4) + part(6)
    with following(server):
        wait_for_totals(server, expected)
    assert len(server.requests) == 3 and "warning" not in log()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_file_is_resumed_at_the_piece_that_got_no_answer(server, ending):
    expected = part(0, many(900))
    server.answer_first(None, None, HANG)
    with following(server, "--max-size", "4K", "--timeout", "1h") as pusher:
        wait_until(lambda: len(server.requests) == 3, "the third piece")
        pusher.send_signal(ending)
        pusher.wait(timeout=60)
    assert 0 < server.totals().total() < 900
    with following(server, "--max-size", "3K"):
        wait_for_totals(server, expected)


def test_a_stop_cuts_a_long_wait_short(server):
    part(0)
    server.fault = lambda request: Reply(429, "", {"Retry-After": "3000"})
    with following(server):
        wait_for_log("HTTP 429")
    assert len(server.requests) == 1


def test_files_wait_for_a_server_that_is_down_and_may_be_deleted_meanwhile(unstarted):
    expected = part(0) + part(2)
    part(1)
    with following(unstarted):
        wait_for_log("Connection refused")
        os.remove(part_path(0))
        os.remove(part_path(1))
        expected += part(3)
        unstarted.start()
        wait_for_totals(unstarted, expected)
        wait_for_log(f"{part_path(1)} was deleted before it could be sent")
    assert log().count("warning") == 2


@pytest.mark.parametrize("answer", [
    Reply(401), Reply(403), Reply(404), Reply(308, "", {"Location": "/elsewhere"}), Reply(413), Reply(500),
    Reply(400, "Client sent an HTTP request to an HTTPS server."), Reply(200, "Sign in", {"Content-Type": "text/html"})
], ids=lambda answer: str(answer.status))
def test_an_answer_that_would_meet_every_file_discards_none(server, answer):
    expected = part(0, many(300)) + part(1)
    server.answer_first(*[answer] * 14)
    with following(server, quick=["--retry-wait", "1ms"]):
        wait_for_totals(server, expected)
    assert f"HTTP {answer.status}" in log() and "refuse" not in log()


def test_a_new_token_needs_no_restart(server):
    expected = part(0)
    server.authorization = "Bearer new"
    pathlib.Path("secret").write_text(f"Bearer {SECRET}")
    with following(server, "--credentials", "secret") as pusher:
        wait_for_log("HTTP 401")
        assert "hunter2" not in pathlib.Path(f"/proc/{pusher.pid}/cmdline").read_text()
        pathlib.Path("secret").write_text("Bearer new")
        wait_for_totals(server, expected)
    assert "hunter2" not in log() + pathlib.Path("queue/.push-state").read_text()


def test_bad_files_do_not_block_the_queue(server):
    part(0, start=time.time_ns() - 7200 * SECOND)
    part(1, labels=[("poison", "yes")])
    server.fault = lambda request: b"poison" in request.body and error("unknown", "panic")
    pathlib.Path(part_path(2)).write_text("junk")
    os.mkfifo(part_path(3))
    make("elsewhere.locus", one("linked"))
    os.symlink("../elsewhere.locus", part_path(4))
    # As a killed recorder leaves it: a whole chunk, and the start of another.
    expected = part(5)
    os.truncate(part_path(5), os.path.getsize(part_path(5)) - 3)
    expected += part(6)
    with following(server):
        wait_for_totals(server, expected)
        server.fault = lambda request: None
        wait_for_totals(server, expected + collections.Counter([("main", "part1")]))
    for number, words in {0: ": HTTP 400: too old", 2: " is not a locus profile", 3: " is not a regular file",
                          4: " is not a regular file", 5: " is damaged"}.items():
        assert log().count(part_path(number) + words) == 1, log()


def test_the_state_stays_as_small_as_the_directory(server):
    expected = collections.Counter()
    with following(server):
        for first in range(0, 120, 5):
            for number in range(first, first + 5):
                expected += part(number)
            wait_for_log(f"{part_path(first + 4)}: sent")
            for number in range(max(first - 5, 0), first):
                os.remove(part_path(number))
    assert len(pathlib.Path("queue/.push-state").read_text().splitlines()) < 70
    with following(server):
        wait_for_totals(server, expected + part(120))


def test_files_beyond_the_maximum_age_are_passed_over(server):
    def begun(seconds_ago):
        name = time.strftime("%Y%m%dT%H%M%S.000Z.locus", time.gmtime(time.time() - seconds_ago))
        return make(f"queue/{name}", one(f"age{seconds_ago}"))

    begun(2400)
    expected = begun(600)
    with following(server, "--max-age", "30m"):
        wait_for_totals(server, expected)
    assert "warning" not in log()


def test_when_the_state_cannot_be_written_sending_ends_and_later_goes_on(server):
    expected = sum((part(number) for number in range(6)), collections.Counter())
    said = run("prlimit", "--fsize=100", LOCUS, "push", server.url, "--follow", "queue", status=1).stderr
    assert "cannot write queue/.push-state" in said and len(server.requests) == 3
    # The third was stored, and that could not be noted.
    server.answer_first(Reply(200, "", {"Content-Type": "application/proto"}))
    with following(server):
        wait_for_totals(server, expected)
    assert server.requests[3].body == server.requests[2].body


def test_a_rotating_recording_arrives_whole_through_an_outage(unstarted):
    program = harness.build("shares.c")
    command = [LOCUS, "record", "--rotate", "1s", "--label", "zone=eu", "-o", "queue", "--", program, "100000"]
    with following(unstarted), harness.background(*command) as recorder:
        wait_for_log("Connection refused")
        wait_until(lambda: len(list(pathlib.Path("queue").glob("*.locus"))) >= 3, "recording to go on")
        unstarted.start()
        wait_for_log(": sent ")
        recorder.terminate()
        recorder.wait(timeout=120)
        parts = sorted(pathlib.Path("queue").glob("*.locus"))
        wait_for_log(f"{parts[-1]}: sent ")
    arrived = unstarted.totals(lambda row: (row.time_ns, row.labels["zone"]))
    counts = [len(list(profile_file.Reader(path).samples())) for path in parts]
    assert [arrived[key] for key in sorted(arrived)] == [count for count in counts if count] != []
    assert {zone for _, zone in arrived} == {"eu"}


def test_a_directory_that_is_read_only_needs_its_state_elsewhere(server):
    expected = part(0)
    os.chmod(part_path(0), 0o444)
    os.chmod("queue", 0o555)
    user = harness.unprivileged_locus()
    assert "--state" in run(*user, "push", server.url, "--follow", "queue", status=1).stderr
    with following(server, "--state", "state", prefix=user):
        wait_for_totals(server, expected)
    assert len(os.listdir("queue")) == 1
    os.chmod("queue", 0o755)


def test_a_state_file_is_not_shared_and_no_other_file_is_taken_for_one(server):
    with following(server):
        assert "another 'locus push'" in push(server, "--follow", "queue", status=1)
    pathlib.Path("notes").write_text("mine\n")
    assert "is not a state file" in push(server, "--follow", "queue", "--state", "notes", status=1)
    assert pathlib.Path("notes").read_text() == "mine\n"
    assert "cannot list absent" in push(server, "--follow", "absent", status=1)


# The systemd unit

UNIT = harness.ROOT / "packaging/locus-push.service"


def test_the_unit_is_valid_and_has_no_privileges(work):
    harness.need("systemd-analyze")
    text = UNIT.read_text()
    pathlib.Path(UNIT.name).write_text(text.replace("ExecStart=locus ", f"ExecStart={LOCUS} "))
    done = run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", f"./{UNIT.name}")
    assert UNIT.name not in done.stdout + done.stderr
    # On systemd's scale of exposure, from 0 to 100.
    run("systemd-analyze", "security", "--offline=true", "--threshold=15", f"./{UNIT.name}")
    assert {"User=locus", "CapabilityBoundingSet=", "ReadOnlyPaths=-/var/lib/locus"} <= set(text.splitlines())


def test_the_units_command_line_works(server):
    expected = part(0)
    server.needs_tenant = True
    text = UNIT.read_text().replace("\\\n", " ")
    pathlib.Path("credentials").write_text(re.search("^SetCredential=credentials:(.*)", text, re.MULTILINE)[1])
    command = re.search("^ExecStart=locus (.*)", text, re.MULTILINE)[1]
    for old, new in {"/var/lib/locus-push": ".", "/var/lib/locus": "queue", "%d": ".", "${LOCUS_PUSH_URL}": server.url,
                     "$LOCUS_PUSH_OPTIONS": "--tenant team"}.items():
        assert old in command
        command = command.replace(old, new)
    with harness.background(LOCUS, *command.split(), stderr=subprocess.DEVNULL):
        wait_for_totals(server, expected)
