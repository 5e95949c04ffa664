"""Whole stacks and names on real programs of many kinds. LOCUS_SURVEY=x264,perl picks some."""
import collections
import json
import math
import os
import pathlib
import random
import socket
import statistics
import struct
import subprocess
import wave

import measure
from measure import LOCUS

SECONDS = 2
FIB = "function f(n) if n < 2 then return n end return f(n-1) + f(n-2) end"
LUA = (f"-e '{FIB} while true do local t = {{}} "
       "for i = 1, 1e4 do t[i] = tostring(i * 7919 % 1e4) end table.sort(t) f(20) end'")
PYTHON = ("-c 'import json, re\n"
          "while True: sorted(re.findall(r\"\\w+\", json.dumps([{str(i): i} for i in range(9999)])))'")
LOAD = "& sleep 0.3; wrk -t1 -c8 -d9 http://127.0.0.1:$PORT/"
VIDEO = "video.y4m"

# Each is run again and again, until it is stopped.
PROGRAMS = {
    # Codecs.
    "flac": "flac -8 -p -c sound.wav",
    "lame": "lame -q0 sound.wav -",
    "opusenc": "opusenc sound.wav -",
    "oggenc": "oggenc -o - sound.wav",
    "x264": f"x264 --preset slow -o out {VIDEO}",
    "x265": f"x265 --input {VIDEO} -o out",
    "vpxenc": f"vpxenc --codec=vp9 --passes=1 --cpu-used=3 -o out {VIDEO}",
    "aomenc": f"aomenc --passes=1 --cpu-used=6 -o out {VIDEO}",
    "cwebp": "cwebp -m 6 picture.ppm -o out",
    "cjpeg": "cjpeg -optimize -progressive picture.ppm",
    "ffmpeg": "ffmpeg -nostdin -stream_loop -1 -i video.mp4 -vf scale=800:450 -c:v mpeg4 -f null -",
    # Compressors.
    "xz": "xz -c text",
    "bzip2": "bzip2 -c text",
    "zstd": "zstd -15 -c text",
    "lz4": "lz4 -9 -c text",
    "brotli": "brotli -c text",
    "7-Zip": "7zz b",
    "pigz": "pigz -9 -c text",
    # Cryptography.
    "openssl rsa, ec": "openssl speed -seconds 1 ecdhp256 & openssl speed -seconds 1 rsa2048; wait",
    "openssl ciphers": "openssl speed -bytes 8192 -evp chacha20-poly1305 & openssl speed -bytes 8192 sha512; wait",
    "gpg": "gpg --homedir . --no-autostart --print-md sha512 text text text text text text text text",
    "argon2": "echo secret | argon2 saltsalt -t 50 -m 15",
    "nettle": "nettle-hash -a sha3_256 text text text text text text",
    # Numerics and search.
    "bc": "echo 'scale=9000; 4*a(1)' | bc -l",
    "pari": "echo 'for(i=1, 1e9, factor(2^180 + i); Mod(3, 2^4000 + i)^(2^500))' | gp -q -s 100M",
    "numpy": "/usr/bin/python3 -c 'import numpy as n\na = n.random.rand(400, 400)\n"
             "while True: n.linalg.svd(a @ a); n.fft.fft2(n.exp(a))'",
    "stockfish": "/usr/games/stockfish bench",
    "gnugo": "/usr/games/gnugo --benchmark 50",
    # Databases and servers.
    "duckdb": "duckdb -c 'select count(*) from (select md5(range::text) m from range(9000000) group by m)'",
    "rocksdb": "db_bench --db=rocks --benchmarks=fillrandom,readrandom --num=200000",
    "memcached": "memcached -u nobody -l 127.0.0.1 -p $PORT & sleep 0.3; memcaslap -s 127.0.0.1:$PORT -t 9s",
    "nginx": f"/usr/sbin/nginx -p . -e stderr -c nginx.conf {LOAD}",
    "haproxy": f"/usr/sbin/haproxy -f haproxy.cfg {LOAD}",
    # Compilers and tools.
    "tcc": "tcc -c many.c -o out",
    "ocamlopt": "ocamlopt -S -c many.ml",
    "gfortran": "gfortran -O2 -S many.f90",
    "rustc": "rustc -O --crate-type lib --emit asm many.rs",
    "gofmt": "gofmt -l $(go env GOROOT)/src/",
    "gawk": "gawk '{ for (i = 1; i <= NF; i++) n[$i $(i+1)]++ }' text",
    "jq": "jq -n '[range(300000) | {a: tostring}] | sort_by(.a) | length'",
    "ripgrep": r"rg -c '(\w+a)\s+\w{7}\b' text text text text",
    "graphviz": "dot -Tplain graph.dot",
    "xmllint": "xmllint --repeat --noout words.xml",
    # Language runtimes.
    "perl": "perl -ne '$n{$_}++ for /(\\w+ \\w+)/g' text",
    "ruby": "ruby -e 'loop { (1..99999).map(&:to_s).sort.group_by(&:size) }'",
    "php": "php -r 'for (;;) { $a = json_decode(json_encode(range(1, 99999))); usort($a, fn($x, $y) => $y - $x); }'",
    "lua": f"lua5.4 {LUA}",
    "luajit": f"luajit {LUA}",
    "guile": "guile -c '(let loop () (sort (map number->string (iota 99999)) string<?) (loop))'",
    "pypy": f"pypy3 {PYTHON}",
    "erlang": "erl -noshell -eval "
              "'F = fun L() -> lists:sort([erlang:phash2(X) || X <- lists:seq(1, 9999)]), L() end, F()'",
    "tcl": "echo 'while 1 { set l {}; "
           "for {set i 0} {$i < 9999} {incr i} { lappend l [format %x $i] }; lsort $l }' | tclsh",
}


def write_inputs(port: int) -> None:
    chance = random.Random(1)
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) for _ in range(5000)]
    count = range(1500)
    files = {
        "text": "".join(" ".join(chance.choices(words, k=10)) + "\n" for _ in range(300_000)),
        "words.xml": "<all>" + "".join(f"<w n='{word}'>{word}</w>" for word in words * 4) + "</all>",
        "graph.dot": "digraph {" + "".join(f"{i % 150} -> {chance.randrange(150)};" for i in range(500)) + "}",
        "many.c": "".join(f"int f{i}(int n) {{ int s = 0; while (n--) s += n * {i}; return s; }}\n"
                          for i in range(90000)),
        "many.ml": "".join(f"let f{i} l = List.fold_left (fun s x -> s + x * {i}) 0 l\n" for i in count),
        "many.f90": "".join(f"subroutine f{i}(a)\nreal a(99, 99)\na = matmul(a, a) + {i}\nend\n" for i in count),
        "many.rs": "".join(f"pub fn f{i}(v: &[u32]) -> String {{ v.iter().map(|x| (x + {i}).to_string()).collect() }}\n"
                           for i in count),
        "nginx.conf": "daemon off; master_process off; pid nginx.pid; events {}\n"
                      f"http {{ access_log off; server {{ listen 127.0.0.1:{port}; return 200 ok; }} }}",
        "haproxy.cfg": f"frontend all\n mode http\n bind 127.0.0.1:{port}\n http-request return status 200\n",
    }
    for name, text in files.items():
        pathlib.Path(name).write_text(text, encoding="ascii")
    with wave.open("sound.wav", "wb") as sound:
        sound.setparams((2, 2, 48000, 0, "NONE", ""))
        sound.writeframes(b"".join(struct.pack("<h", int(9000 * math.sin(i * i / 9e5) + chance.gauss(0, 500)))
                                   for i in range(96000)) * 60)
    for options in (["-frames", "90", VIDEO], ["-frames", "90", "video.mp4"],
                    ["-frames", "1", "-s", "4000x3000", "picture.ppm"]):
        measure.output(["ffmpeg", "-y", "-f", "lavfi", "-i", "testsrc2=s=640x360,noise=alls=9:allf=t", *options])


def commonest_end(path: str) -> str:
    ends: collections.Counter[str] = collections.Counter()
    for line in measure.output([LOCUS, "export", path, "--format", "jsonl"]).splitlines():
        sample = json.loads(line)
        if sample["stack"] not in ("complete", "kernel_only") and sample["frames"]:
            last = sample["frames"][-1]
            image = "generated code" if last["kind"] in ("anon", "jit") else os.path.basename(last["image"] or "?")
            ends[f"{sample['stack']} in {last['function'] or '?'} ({image})"] += 1
    return ends.most_common(1)[0][0] if ends else ""


def survey(name: str, script: str) -> float:
    path = f"{name}.locus"
    subprocess.run([LOCUS, "record", "-F", "999", "-o", path, "--", "timeout", "-s", "KILL", str(SECONDS), "sh", "-c",
                    f"while {script}\ndo :; done"],
                   stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)
    event = json.loads(measure.output([LOCUS, "info", path, "--format", "json"]))["events"][0]
    if event["samples"] < 300 * SECONDS:
        raise SystemExit(f"{name} gave only {event['samples']} samples, so it must have failed: {script}")
    measure.show(f"{name}: % whole", event["whole_percent"], at_least=97,
                 detail=f"{event['unnamed_percent']:5.1f}% unnamed  {commonest_end(path)}")
    return float(event["whole_percent"])


def main() -> None:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    os.environ["PORT"] = str(port)
    write_inputs(port)
    chosen = os.environ.get("LOCUS_SURVEY")
    shares = [survey(name, PROGRAMS[name]) for name in (chosen.split(",") if chosen else PROGRAMS)]
    measure.show(f"median of {len(shares)} programs, % whole", statistics.median(shares), at_least=99.9)
    measure.show("worst, % whole", min(shares), at_least=97)


if __name__ == "__main__":
    main()
