"""What binutils and LLVM say about a file, and what `locus resolve` says, in forms that can be compared."""
import csv
import json
import re

from harness import locus, need, run


def lines_of(addresses):
    return "".join(f"{address:#x}\n" for address in addresses)


def resolve(image, addresses, *options, **run_options):
    """The answers of `locus resolve`, and its messages."""
    done = locus("resolve", image, "--format", "jsonl", *options, input=lines_of(addresses), **run_options)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def chains(image, vmas, *options, **run_options):
    """For each VMA, its (function, file name, line) from the innermost inlined call outwards."""
    answers, _ = resolve(image, vmas, "--vma", *options, **run_options)
    return [[(frame["function"], (frame["file"] or "").rpartition("/")[2], frame["line"] or 0)
             for frame in answer["frames"]] for answer in answers]


def llvm_chains(image, vmas):
    """The same from llvm-symbolizer, which names a clone such as f.cold by its symbol."""
    need("llvm-symbolizer")
    text = run("llvm-symbolizer", f"--obj={image}", "--output-style=JSON", input=lines_of(vmas)).stdout
    return [[(re.sub(r" ?\(\.\w.*\)$|\.(cold|isra|part|constprop).*", "", frame["FunctionName"]),
              frame["FileName"].rpartition("/")[2] if frame["Line"] else "", frame["Line"])
             for frame in json.loads(line)["Symbol"]] for line in text.splitlines()]


def addr2line_functions(image, vmas):
    return run("addr2line", "-f", "-C", "-e", image, input=lines_of(vmas)).stdout.splitlines()[::2]


def instructions(image, *options, objdump="objdump"):
    """By VMA: the label that objdump shows an instruction under, and its bytes."""
    found, label = {}, None
    for line in run(objdump, "-d", "-w", *options, image).stdout.splitlines():
        if match := re.match(r"[0-9a-f]+ <(.*)>:$", line):
            label = match[1]
        elif match := re.match(r" *([0-9a-f]+):\t([0-9a-f ]+)\t", line):
            found[int(match[1], 16)] = (label, b"".join(bytes.fromhex(word)[::-1] for word in match[2].split()))
    return found


def function_vmas(image, pattern):
    """Every byte of the functions whose symbols match."""
    rows = [line.split() for line in run("nm", "-S", "--defined-only", image).stdout.splitlines()]
    vmas = [vma for row in rows if len(row) == 4 and row[2] in "tTW" and re.search(pattern, row[3])
            for vma in range(int(row[0], 16), int(row[0], 16) + int(row[1], 16))]
    assert vmas
    return vmas


def build_id(image):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", image).stdout)[1]


def offset_rows(profile="profile.locus", *options):
    text = locus("export", profile, "--format", "offsets", *options).stdout
    return list(csv.DictReader(text.splitlines(), delimiter="\t"))
