#!/usr/bin/env python3
"""Measures what loadline costs and how exact it is, against a server that records the truth.

Each figure is the median of the rounds, with their range. It needs Linux, two idle cores, GNU time,
and `cargo build --release -p loadline -p loadline-benches -p loadline-referee`.
docs/methods/speed.md has the results.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinned import (
    ALL_CORES,
    CLIENT_CORE,
    SERVER_CORE,
    Command,
    Cores,
    Cost,
    Server,
    cost_of,
    cpu_by_thread,
    first_line,
    running,
    serving,
)

BUILT = Path(__file__).resolve().parent.parent / "target/release"
STREAMS, WAVES, TOKENS = 1000, 4, 128
# A rack of GPUs takes this many requests a second, and streams a million tokens in that time.
RACK_RATE, RACK_TOKENS = 20_000, 50
USUAL_SERVER = "--ttft-ms 50 --itl-ms 20"
CPU, MEMORY = "CPU a token, µs", "peak memory, MB"

Figures = dict[str, float]
Round = dict[str, Figures]
NamedLoad = tuple[str, str]


@dataclass
class Bench:
    loadline: Path
    server: Path
    peer: Path | None
    tokenizer: Path | None
    scratch: Path

    @property
    def folder(self) -> Path:
        return self.scratch / "results/run"

    def command(self, server: Server, load: str) -> Command:
        """Empties the run folder, and returns the command of a run into it."""
        shutil.rmtree(self.folder, ignore_errors=True)
        trust: Command = ["--ca-cert", server.certificate] if server.certificate else []
        return [self.loadline, "run", server.url, "--out", self.folder, *load.split(), *trust]

    def step(self) -> Any:
        return json.loads((self.folder / "report.json").read_text())["steps"][0]

    def delays(self) -> Iterator[float]:
        with (self.folder / "requests.jsonl").open() as lines:
            records = (json.loads(line) for line in lines)
            yield from (each["sent_ms"] - each["due_ms"] for each in records if each["sent_ms"])

    def run(
        self, server: Server, load: str, *more: str | Path, cores: Cores = CLIENT_CORE
    ) -> Figures:
        """Runs a load with no probe, so that the server sees only the measured requests."""
        cost = cost_of([*self.command(server, load), "--no-probe", *more], cores)
        step, truth = self.step(), server.truth()
        if step["requests"]["ok"] != len(truth):
            raise SystemExit(f"loadline counts {step['requests']}, and the server {len(truth)}")
        arrivals = [request["arrived_ms"] / 1e3 for request in truth]
        return cost_and_error(truth, cost, step["ttft_ms"]) | {
            "failed": step["requests"]["error"] + step["requests"]["cancelled"],
            "share of its cores": cost.cpu_s / cost.seconds / len(cores),
            "arrivals a second": (len(truth) - 1) / (max(arrivals) - min(arrivals)),
            "tokens a second": step["output_tps"],
            "p99 chunk gap, ms": step["itl_ms"]["p99"],
            "p99 delay, ms": step["delay_ms"]["p99"],
            "sent over 1 ms late": sum(delay > 1 for delay in self.delays()),
            "longest delay, ms": step["delay_ms"]["max"],
        }


def cost_and_error(truth: list[dict[str, Any]], cost: Cost, ttft_ms: dict[str, float]) -> Figures:
    """Compares a client with the server's record. The mean shows outliers that p99 misses."""
    ttfts = [request["ttft_ms"] for request in truth]
    p99 = statistics.quantiles(ttfts, n=100, method="inclusive")[98]
    return {
        CPU: cpu_per_token(truth, cost),
        MEMORY: cost.megabytes,
        "p99 TTFT error, ms": abs(ttft_ms["p99"] - p99),
        "mean TTFT error, ms": abs(ttft_ms["mean"] - statistics.mean(ttfts)),
    }


def cpu_per_token(truth: list[dict[str, Any]], cost: Cost) -> float:
    tokens: int = sum(request["tokens"] for request in truth)
    return cost.cpu_s * 1e6 / tokens


def closed_loop(count: int) -> str:
    lengths = f"--input-tokens {TOKENS} --output-tokens {TOKENS}"
    return f"--concurrency {count} --requests {count * WAVES} {lengths}"


def vllm_rs(bench: Bench, server: Server, count: int) -> Figures:
    assert bench.peer and bench.tokenizer
    result = bench.scratch / "peer.json"
    flags = (
        f"bench serve --backend openai-chat --endpoint /v1/chat/completions --base-url {server.url} "
        f"--model any --dataset-name random --random-input-len {TOKENS} --random-output-len {TOKENS} "
        f"--num-prompts {count * WAVES} --max-concurrency {count} --save-result --save-detailed"
    )
    files: Command = ["--tokenizer", bench.tokenizer, "--result-filename", result]
    cost = cost_of([bench.peer, *flags.split(), *files])
    saved, truth = json.loads(result.read_text()), server.truth()
    if saved["completed"] != len(truth):
        raise SystemExit(f"the peer counts {saved['completed']}, and the server {len(truth)}")
    return cost_and_error(truth, cost, {of: saved[f"{of}_ttft_ms"] for of in ("p99", "mean")})


def streams(bench: Bench) -> Round:
    return side_by_side(bench, bench.server, USUAL_SERVER, STREAMS)


def few(bench: Bench) -> Round:
    return side_by_side(bench, bench.server, USUAL_SERVER, 100)


def varied(bench: Bench) -> Round:
    return side_by_side(bench, BUILT / "witness", f"{USUAL_SERVER} --varied", STREAMS)


def side_by_side(bench: Bench, program: Path, flags: str, count: int) -> Round:
    with serving(program, flags) as server:
        results = {"loadline": bench.run(server, closed_loop(count))}
        if bench.tokenizer:
            results["--tokenizer"] = bench.run(
                server, closed_loop(count), "--tokenizer", bench.tokenizer
            )
        if bench.peer:
            results["vllm-rs"] = vllm_rs(bench, server, count)
        cost = cost_of([BUILT / "floor", server.address, *map(str, [count, count * WAVES, TOKENS])])
        results["floor"] = {CPU: cpu_per_token(server.truth(), cost)}
    for ours, other in [("loadline", "vllm-rs"), ("--tokenizer", "vllm-rs"), ("loadline", "floor")]:
        if ours in results and other in results:
            results[f"{ours} / {other}"] = {
                name.split(",")[0]: results[ours][name] / results[other][name]
                for name in (CPU, MEMORY)
                if name in results[other]
            }
    return results


def many(bench: Bench) -> Round:
    with serving(bench.server, "--ttft-ms 50 --itl-ms 200") as server:
        load = "--concurrency 10000 --requests 20000 --input-tokens 128 --output-tokens 32"
        return {"10,000 streams": bench.run(server, load)}


def poisson(bench: Bench) -> Round:
    with serving(bench.server, USUAL_SERVER) as server:
        load = "--rate 2000 --requests 60000 --output-tokens 4"
        return {"2,000 req/s": bench.run(server, load)}


def tls(bench: Bench) -> Round:
    results = {}
    for name, certificate in [("plain", None), ("TLS", bench.scratch / "certificate.pem")]:
        with serving(BUILT / "witness", USUAL_SERVER, certificate) as server:
            results[name] = bench.run(server, closed_loop(STREAMS))
    return results


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"{what} took too long")
        time.sleep(0.05)


@contextmanager
def chromium(scratch: Path, core: Cores) -> Iterator[Callable[[str, str], Any]]:
    """Starts Chromium, and yields a function that calls its DevTools."""
    profile = Path(tempfile.mkdtemp(dir=scratch))
    flags = (
        "chromium --headless --disable-gpu --no-first-run --disable-background-networking "
        "--disable-component-update --log-level=3 --remote-debugging-port=0 about:blank"
    )
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    with running([*flags.split(), f"--user-data-dir={profile}", *as_root], core):
        ports = profile / "DevToolsActivePort"
        wait_until(lambda: ports.exists() and ports.read_text(), "starting Chromium")
        tools = f"http://127.0.0.1:{ports.read_text().split()[0]}/json"
        yield lambda method, path: json.load(
            urllib.request.urlopen(urllib.request.Request(f"{tools}/{path}", method=method))
        )


def browser(bench: Bench) -> Round:
    cores = {"the server's": SERVER_CORE, "the load's own": CLIENT_CORE}
    return {f"Chromium on {whose} core": watched(bench, core) for whose, core in cores.items()}


def watched(bench: Bench, core: Cores) -> Figures:
    """Runs a load that Chromium watches from `core`. The app's server is on the load's core."""
    app: Command = [bench.loadline, "ui", "--no-open", "--results", bench.folder.parent]
    with (
        serving(bench.server, USUAL_SERVER) as server,
        running([*app, "--port", "0"], CLIENT_CORE) as ui,
        chromium(bench.scratch, core) as devtools,
    ):
        origin, fragment = first_line(ui).split("/#")
        shown_live = []

        def watch() -> None:
            wait_until((bench.folder / "events.jsonl").exists, "starting the run")
            devtools("PUT", f"new?{origin}/runs/{bench.folder.name}%23{fragment}")
            wait_until(
                lambda: any(" · " in tab["title"] for tab in devtools("GET", "list")), "the page"
            )
            shown_live.append(not (bench.folder / "report.json").exists())

        shutil.rmtree(bench.folder, ignore_errors=True)
        watcher = threading.Thread(target=watch)
        watcher.start()
        figures = bench.run(server, closed_loop(STREAMS))
        watcher.join()
    if shown_live != [True]:
        raise SystemExit("the page did not show the run while it went on")
    return figures


def prompts(bench: Bench) -> Round:
    with serving(bench.server, USUAL_SERVER) as server:
        load = "--rate 50 --input-tokens 32000 --output-tokens 16 --requests"
        return {f"{count} requests": bench.run(server, f"{load} {count}") for count in (500, 2000)}


def start(bench: Bench) -> Round:
    """Times the start. A request sent just before loadline starts marks the server's clock."""
    loads = {
        "the trial": "--concurrency 1 --requests 1",
        "--no-probe": "--concurrency 1 --requests 1 --no-probe",
        "--no-probe, 1,000 streams": "--concurrency 1000 --requests 1000 --no-probe",
    }
    results = {}
    with serving(bench.server, USUAL_SERVER) as server:
        for name, load in loads.items():
            command, marker = bench.command(server, f"{load} --output-tokens 2"), server.connect()
            marker.request("POST", "/v1/chat/completions", '{"stream":true,"max_tokens":1}')
            cost_of(command)
            mark, first, *_ = sorted(request["arrived_ms"] for request in server.truth())
            results[name] = {"to the first request, ms": first - mark}
    return results


def size(bench: Bench) -> Round:
    results, counts = {}, (100_000, 1_000_000)
    load = "--concurrency 64 --input-tokens 32..96 --output-tokens 4..12 --slo ttft=1s,tpot=50ms"
    for count in counts:
        with serving(bench.server, "--ttft-ms 1 --itl-ms 0") as server:
            run = cost_of([*bench.command(server, load), "--no-probe", "--requests", str(count)])
        report = cost_of([bench.loadline, "report", bench.folder])
        results[f"{count:,}"] = {
            "run, s": run.seconds,
            "CPU a request, µs": run.cpu_s * 1e6 / count,
            MEMORY: run.megabytes,
            "report, s": report.seconds,
            "report's memory, MB": report.megabytes,
            "page, MB": (bench.folder / "report.html").stat().st_size / 1e6,
        }
    fewer, more = (figures[MEMORY] for figures in results.values())
    return results | {
        "each further request": {"bytes": (more - fewer) * 1e6 / (counts[1] - counts[0])}
    }


def two_waves(users: int) -> NamedLoad:
    load = f"--concurrency {users} --requests {users * 2} --output-tokens {TOKENS}"
    return f"{users:,} streams", load


def short_requests(rate: int, seconds: int) -> NamedLoad:
    return f"{rate:,} req/s", f"--rate {rate} --requests {rate * seconds} --output-tokens 4"


def saturation(bench: Bench) -> Round:
    loads = [two_waves(users) for users in (500, 1500, 2000, 2250, 2500, 3000)]
    loads += [short_requests(rate, 10) for rate in (5000, 10000, 15000)]
    with serving(bench.server, USUAL_SERVER) as server:
        return {name: bench.run(server, load) for name, load in loads}


def threads(bench: Bench) -> Round:
    """Doubles the load threads and the load together. The server has half of the machine's cores."""
    results, half = {}, len(ALL_CORES) // 2
    with serving(BUILT / "witness", USUAL_SERVER, cores=ALL_CORES[half:]) as server:
        for count in (2**power for power in range(half.bit_length())):
            loads = (
                two_waves(1000 * count),
                two_waves(2000 * count),
                short_requests(5000 * count, 5),
            )
            for name, load in loads:
                figures = bench.run(server, f"{load} --threads {count}", cores=ALL_CORES[:count])
                results[f"--threads {count}, {name}"] = figures
    return results


def each_thread(bench: Bench) -> Round:
    """Measures each thread's CPU at 1,000 req/s, and scales it to a rack of GPUs."""
    requests = 15_000
    common = f"--no-probe --threads 1 --requests {requests} --output-tokens {RACK_TOKENS}"
    dataset = bench.scratch / "rows.jsonl"
    texts = (f"Row {row}:{' word' * 800}" for row in range(requests))
    dataset.write_text("".join(json.dumps({"prompt": text}) + "\n" for text in texts))
    loads = {
        "256 input tokens": "--rate 1000 --input-tokens 256",
        "4,096 input tokens": "--rate 1000 --input-tokens 4096",
        "4 turns of 256": "--rate 250 --input-tokens 256 --turns 4",
        "rows of 4 KB": f"--rate 1000 --data {dataset}",
    }
    results = {}
    for name, load in loads.items():
        with serving(BUILT / "witness", "--ttft-ms 50 --itl-ms 10") as server:
            seconds = cpu_by_thread(bench.command(server, f"{common} {load}"), CLIENT_CORE)
        results[f"{name}: cores at {RACK_RATE:,} req/s"] = {
            thread: seconds[thread] / requests * RACK_RATE
            for thread in ("load", "main", "bodies", "render")
        }
    return results


CASES = {
    case.__name__: case
    for case in (
        streams,
        few,
        varied,
        many,
        poisson,
        tls,
        browser,
        prompts,
        start,
        size,
        saturation,
        threads,
        each_thread,
    )
}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def show(rounds: list[Round]) -> None:
    for subject, figures in rounds[0].items():
        print(f"  {subject}")
        for name in figures:
            values = [each[subject][name] for each in rounds]
            median, spread = statistics.median(values), map(number, (min(values), max(values)))
            print(f"    {name:<26}{number(median):>9}   {' to '.join(spread)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; all by default")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--loadline", type=Path, default=BUILT / "loadline")
    parser.add_argument("--server", type=Path, default=BUILT / "referee", help="or one like it")
    parser.add_argument("--peer", type=Path, help="the vllm-rs binary")
    parser.add_argument("--tokenizer", type=Path, help="a folder that has a tokenizer.json")
    flags = parser.parse_args()
    if unknown := set(flags.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}; choose from {', '.join(CASES)}")
    if flags.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if flags.peer and not flags.tokenizer:
        parser.error("the peer needs --tokenizer")
    for program in (flags.loadline, flags.server, flags.peer, BUILT / "floor", "time"):
        if program and not shutil.which(program):
            sys.exit(f"{program} is missing; see --help for what is needed")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(flags.loadline, flags.server, flags.peer, flags.tokenizer, Path(scratch))
        for name in flags.cases or CASES:
            print(name, flush=True)
            show([CASES[name](bench) for _ in range(flags.rounds)])


if __name__ == "__main__":
    main()
