"""plot.py RESULTS: draws lag.png and arrivals.png beside the benchmarks' JSON results."""

import csv
import json
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

NAMES = {
    "redial_local": "Local()",
    "redial_remote": "Remote()",
    "redial_grpc_spec": "GrpcSpec()",
    "grpc": "default gRPC",
    "grpc_floor": "gRPC at its floor",
    "fixed_5s": "fixed 5 s loop",
}


def colour(kind: str) -> str:
    return "tab:blue" if kind.startswith("redial") else "tab:orange"


def plot_lag(counters: dict[str, Any], output: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for kind, name in NAMES.items():
        point = (counters[f"{kind}.attempts_per_s"], counters[f"{kind}.lag_ms"])
        axes.loglog(*point, "o", color=colour(kind))
        axes.annotate(name, point, xytext=(7, -3), textcoords="offset points")
    axes.set(xlabel="attempts a second, for each client", ylabel="median recovery lag (ms)")
    axes.set_title("Outages of about a minute")
    axes.margins(0.15)
    axes.grid(alpha=0.3)
    figure.savefig(output)


def plot_arrivals(source: Path, output: Path) -> None:
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    bins = [tenth / 10 for tenth in range(56)]
    for kind, *times in csv.reader(source.read_text().splitlines()):
        axes.hist(list(map(float, times)), bins, label=NAMES[kind], color=colour(kind), alpha=0.8)
    axes.set(xlabel="seconds after the server is back", ylabel="connections in 100 ms")
    axes.set_title("1,000 clients return to a restarted server")
    axes.legend()
    figure.savefig(output)


def main(results: Path) -> None:
    for run in json.loads(results.read_text())["benchmarks"]:
        if run["name"].startswith("RecoveryAfterAMinute"):
            plot_lag(run, results.with_name("lag.png"))
        if run["name"].startswith("ArrivalsAfterARestart"):
            plot_arrivals(results.with_name("arrivals.csv"), results.with_name("arrivals.png"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
