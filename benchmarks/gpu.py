"""The checks for a GPU, each sized to take under ten minutes on an H100.

    python benchmarks/gpu.py CIFAR OUT [CHECK ...] [--tiny]

Given again, a check resumes. --tiny runs the same logic in miniature, on any device.
"""

import argparse
import json
import sys
from pathlib import Path

from common import PROTOSEMI, timed

HERE = Path(__file__).parent
TINY = ["--limit", 128, "--warmup-epochs", 1, "--epochs", 2, "--set", "width=2", "--set", "min_epoch_steps=1"]
TINY += ["--set", "batch_size=32", "--image-size", 8]


class Checks:
    def __init__(self, cifar: Path, out: Path, tiny: bool) -> None:
        self.cifar, self.out, self.tiny = cifar, out, tiny

    def stages(self) -> dict:
        """The CUDA tests, the six stages, and a run carried to the CPU."""
        tests = timed(sys.executable, "-m", "pytest", "-q", HERE.parent / "tests" / "test_cuda.py").output
        result = self._start("run", "stages", "worst", "--limit", 2000, "--warmup-epochs", 2, "--epochs", 4)
        on_cpu = self._command("eval", "stages", "--device", "cpu", "--force")
        return {"tests": tests.splitlines()[-1], "accuracy": result["eval"]["accuracy"], "on_cpu": on_cpu["accuracy"]}

    def epochs(self) -> dict:
        size = ["--rows", 256, "--width", 2] if self.tiny else ["--rows", 50_000]
        table = timed(
            sys.executable, HERE / "steps.py", self.cifar, *size, "--profile", self.out / "profile.txt"
        ).output
        return {"table": table.splitlines()}

    def fast(self) -> dict:
        return {subset: self._fast(f"fast-{subset}", subset) for subset in ("worst", "aggre")}

    def fast_long(self) -> dict:
        return self._fast("fast-long", "worst", "--epochs", 400, "--set", "width=192")

    def paper(self) -> dict:
        """The paper's warm-up and Table 3, then a shortened `train`."""
        self._start("warmup", "paper", "worst")
        for stage in ("split", "repartition"):
            self._command(stage, "paper")
        trained = self._command("train", "paper", "--epochs", 2 if self.tiny else 80)
        return {"table3": self._command("report", "paper")["corrections"], "train": trained}

    def _fast(self, run: str, subset: str, *options: object) -> dict:
        result = self._start("run", run, subset, "--recipe", "fast", *options)
        return {"accuracy": result["eval"]["accuracy"], "seconds": result["process_seconds"]}

    def _start(self, command: str, run: str, subset: str, *options: object) -> dict:
        return self._command(
            command, run, "--subset", subset, "--data-dir", self.cifar, *options, *(TINY if self.tiny else [])
        )

    def _command(self, command: str, run: str, *options: object) -> dict:
        done = timed(*PROTOSEMI, command, "--run", self.out / run, "--json", *options)
        return json.loads(done.output) | {"process_seconds": done.seconds}


def main() -> None:
    names = ["stages", "epochs", "fast", "fast_long", "paper"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("checks", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--tiny", action="store_true")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.checks:
        result = json.dumps(getattr(Checks(args.cifar, args.out, args.tiny), name)(), indent=1)
        (args.out / f"{name}.json").write_text(result)
        print(name, result)


if __name__ == "__main__":
    main()
