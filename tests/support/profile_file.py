"""A reader and a plain writer of profile files, written from docs/format.md and sharing no code with locus."""
import collections
import itertools
import os
import pathlib
import struct
import zlib
from time import time_ns

import zstandard

HEADER = b"\x89LOCUS\r\n" + struct.pack("<I", 1)
ENDS = ["complete", "kernel_only", "truncated", "no_unwind_info", "bad_frame", "not_unwound"]
MASK = 2**64 - 1
TIME_EVENTS = ("cpu-clock", "off-cpu")


class Column:
    def __init__(self, data=b""):
        self.data, self.at, self.last = data, 0, 0

    def raw(self, size):
        self.at += size
        return self.data[self.at - size:self.at] if self.data else bytes(size)

    def number(self, shift=0):
        byte = self.raw(1)[0]
        return (byte & 127) << shift | (self.number(shift + 7) if byte > 127 else 0)

    def difference(self):
        number = self.number()
        return -(number + 1) // 2 if number % 2 else number // 2

    def delta(self):
        self.last = (self.last + self.difference()) & MASK
        return self.last

    def text(self):
        return self.raw(self.number()).decode(errors="replace")


def tables_of(data):
    assert data.startswith(HEADER)
    stream, at, checksum = zstandard.ZstdDecompressor().decompressobj(), len(HEADER), 0
    while at < len(data):
        kind, size, expected = struct.unpack_from("<III", data, at)
        payload = data[at + 12:at + 12 + size]
        checksum = zlib.crc32(data[at:at + 8] + payload, checksum)
        assert checksum == expected
        at += 12 + size
        chunk = Column(stream.decompress(payload) if kind == 1 else b"")
        while chunk.at < len(chunk.data):
            table, rows = chunk.number(), chunk.number()
            sizes = [chunk.number() for _ in range(chunk.number())]
            yield table, rows, [Column(chunk.raw(size)) for size in sizes] + [Column() for _ in range(11)]


class Reader:
    """The tables that samples and their stacks need."""

    def __init__(self, path):
        self.events, self.images, self.threads, self.locations, self.functions = [], [], [], [], []
        self.strings, self.nodes, self.rows, self.pids, self.names = [""], [], [], {}, {}
        self.successors = collections.defaultdict(list)
        for kind, rows, columns in tables_of(pathlib.Path(path).read_bytes()):
            if kind == 13:
                self.read_names(rows, *columns)
                continue
            state = collections.defaultdict(int)
            for _ in range(rows):
                self.read_row(kind, columns, state)

    def read_row(self, kind, column, state):
        if kind == 4:
            self.events.append((column[0].text(), column[3].number()))
        elif kind == 5:
            self.images.append(column[1].text())
        elif kind == 6:
            self.pids[column[0].delta()] = column[2].delta()
        elif kind == 7:
            self.threads.append((column[0].delta(), column[1].delta(), column[2].text()))
        elif kind == 10:
            image = column[0].delta()
            state[image] = (state[image] + column[1].difference()) & MASK
            self.locations.append((image, state[image]))
        elif kind == 11:
            self.strings.append(column[1].raw(column[0].number()).decode(errors="replace"))
        elif kind == 12:
            self.functions.append(self.strings[column[0].delta()])
        elif kind == 14:
            self.read_chain(*column)
        elif kind == 15:
            self.read_sample(state, *column)

    def read_names(self, rows, location, _kind, depth, function, file, line, *_):
        for each in sorted((location.delta() for _ in range(rows)), key=lambda at: (self.locations[at], at)):
            self.names[each] = [(self.functions[function.delta()], self.strings[file.delta()] or None,
                                 line.delta() or None) for _ in range(depth.number())]

    def read_chain(self, caller, length, choice, step, by_id, restart, *_):
        if restart.number():
            self.successors.clear()
        back = caller.number()
        node = len(self.nodes) - back if back else None
        for _ in range(length.number()):
            known = self.successors[None if node is None else self.nodes[node][1]]
            how = choice.number()
            if how < 2:
                known.append(by_id.number() if how else step.delta())
            self.nodes.append((node, known[how - 2 if how >= 2 else -1]))
            node = len(self.nodes) - 1

    def read_sample(self, state, event, cpu, thread, period, time, stack, end, *_):
        pair = event.number(), cpu.number()
        name, is_time = self.events[pair[0]]
        state[pair, "thread"] += thread.difference()
        state[pair, "period"] += period.difference()
        state[pair, "time"] += time.difference() + (state[pair, "period"] if is_time else 0)
        code = stack.number()
        state["highest"] += (code + 1) // 2 if code % 2 else 0
        leaf = state["highest"] if code % 2 else code // 2
        self.rows.append((state[pair, "time"], state[pair, "thread"], name, state[pair, "period"], ENDS[end.number()],
                          leaf - 1 if leaf else None))

    def frames(self, node):
        while node is not None:
            node, location = self.nodes[node]
            image, offset = self.locations[location]
            place = (self.images[image - 1], hex(offset)) if image else (None, None)
            yield from (place + source for source in self.names.get(location) or [(None, None, None)])

    def samples(self):
        """Time, PID, TID, comm, event, period, end, and frames of image, offset, function, file and line."""
        for time, thread, event, period, end, leaf in self.rows:
            process, tid, comm = self.threads[thread]
            yield time, self.pids[process], tid, comm, event, period, end, list(self.frames(leaf))


def encode(*values):
    """Numbers and texts."""
    data = bytearray()
    for value in values:
        text = value.encode(errors="surrogateescape") if isinstance(value, str) else b""
        number = len(text) if isinstance(value, str) else value
        while number > 127:
            data.append(number & 127 | 128)
            number >>= 7
        data += bytes([number]) + text
    return bytes(data)


def deltas(values):
    steps = [now - before for before, now in zip([0, *values], values)]
    return [step * 2 if step >= 0 else -step * 2 - 1 for step in steps]


def table(kind, rows, *columns):
    data = [column if isinstance(column, bytes) else encode(*column) for column in columns]
    return encode(kind, rows, len(data), *map(len, data)) + b"".join(data)


def write_chunks(path, chunks):
    data, checksum = HEADER, 0
    for kind, payload in chunks:
        head = struct.pack("<II", kind, len(payload))
        checksum = zlib.crc32(head + payload, checksum)
        data += head + struct.pack("<I", checksum) + payload
    pathlib.Path(path).write_bytes(data)


# `waker` is the index of an earlier sample, whose thread and stack ended this wait.
Sample = collections.namedtuple("Sample", "stack period pid event time end waker runnable",
                                defaults=(1000, 7, 0, 0, "complete", None, 0))


def made_up_tables(samples, events=("cpu-clock",), host="alpha", arch="x86_64", image="/bin/app", counters=(),
                   build_id="ab" * 20):
    """A profile of one image. A stack is function names, root first; function N is at offset 16 N, on line N + 1."""
    names = sorted({name for sample in samples for name in sample.stack})
    raw = [name.encode(errors="surrogateescape") for name in ["app.c", *names, "runnable"]]
    pids = sorted({sample.pid for sample in samples})
    count, ids = len(names), list(range(len(names)))
    tables = [
        table(1, 1, ["perf"], ["0"], [host], ["6.1"], [arch], ["app"], ["dwarf"], [8192]),
        table(2, 1, [0], [1], [10**9], *([value] for value in counters)),
        table(4, len(events), events, [], [999] * len(events), [name in TIME_EVENTS for name in events]),
        table(5, 1, [0], [image], [build_id], [], [arch], [], [1, 0, 0x400000, 0x10000, 0x10000, 5]),
        table(6, len(pids), deltas(list(range(len(pids)))), [], deltas(pids), [], [], [f"app{pid}" for pid in pids],
              [word for pid in pids for word in (2, "app", f"--rank={pid}")]),
        table(7, len(pids), deltas(list(range(len(pids)))), deltas(pids), [f"app{pid}" for pid in pids]),
        table(10, count, deltas([1] * count), deltas([16 * at for at in ids])),
        table(11, len(raw), map(len, raw), b"".join(raw)),
        table(12, count, deltas([at + 2 for at in ids]), deltas([1] * count)),
        table(13, count, deltas(ids), [], [1] * count, deltas(ids), deltas([1] * count),
              deltas([at + 1 for at in ids]))]
    nodes, details, leaves = 0, 0, []
    for stack, period, pid, event, time, end, waker, runnable in samples:
        nodes += len(stack)
        leaves.append(nodes)
        if waker is not None:
            details += 1
            thread = pids.index(samples[waker].pid)
            tables.append(table(19, 1, [leaves[waker]], [thread + 1], [1], [len(raw)], [0], [], [runnable]))
        expected = period if events[event] in TIME_EVENTS else 0
        tables += [table(14, 1, [0], [len(stack)], [1] * len(stack), [], map(names.index, stack)),
                   table(15, 1, [event], [1], deltas([pids.index(pid)]), deltas([period]), deltas([time - expected]),
                         [nodes * 2 if stack else 0], [ENDS.index(end)], deltas([0 if waker is None else details]))]
    return b"".join(tables)


def make_profile(samples, path="profile.locus", **options):
    write_chunks(path, [(1, zstandard.compress(made_up_tables(samples, **options))),
                        (2, struct.pack("<Q", len(samples)))])
    return path


def part_tables(samples, start=None, begin=0, duration=10**9, labels=(), processes=(), host="alpha",
                target="app", **options):
    """`processes` gives the name and container of each, in the order of their PIDs."""
    rest = Column(made_up_tables(samples, **options))
    for _ in "recordings", "progress":
        rest.number(), rest.number()
        rest.raw(sum(rest.number() for _ in range(rest.number())))
    count = len(processes)
    return b"".join([
        table(1, 1, ["perf"], ["0"], [host], ["6.1"], ["x86_64"], [target], ["dwarf"], [8192],
              [2], [start or time_ns() - 600 * 10**9], [len(labels), *itertools.chain(*labels)], [host], [0],
              [begin]),
        table(2, 1, [0], [1], [duration]), rest.data[rest.at:],
        table(6, count, deltas(list(range(count))), [], deltas(list(range(1, count + 1))), [], [],
              [name for name, _ in processes], [], [], [container for _, container in processes])])


def make_part(path, samples, **options):
    """A part of a rotating recording, which appears whole. Returns the count of each stack."""
    write_chunks("draft", [(1, zstandard.compress(part_tables(samples, **options))),
                           (2, struct.pack("<Q", len(samples)))])
    os.rename("draft", path)
    return collections.Counter(tuple(sample.stack) for sample in samples)
