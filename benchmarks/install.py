"""Installs offbeat as a user would, outside the checkout, and runs it there. Needs uv and git.

python benchmarks/install.py [PYTHON ...]

For each Python, from a wheel of the working tree and from the git URL of the last commit: the main job runs
without extras, each missing extra is named in one sentence, and with `all` each extra works.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FILES = {
    "rules.py": "def first(_): return 0\ndef two(_): return [0.0] * 2\ndef three(_): return [0.0] * 3\n",
    "tiny.toml": """
tasks = ["Pendulum-v1"]
seeds = 1
budget = 400
episodes = 1
monitor = 0
method = [{ recipe = "auto" }]
""",
}
MAIN_JOB = [
    "train Pendulum-v1 --budget 400 --out run",
    "evaluate run Pendulum-v1 --episodes 2",
    "collect run Pendulum-v1 --steps 600 --horizon 20 --noise 0.5 --out recorded",
    "data recorded --to csv logs.csv",
    "improve logs.csv --out plant --learner iql --set offline.updates=100 verdict.updates=50",
]
BRIEFLY = "--episodes 1 --horizon 5"
NEEDS = {
    f"evaluate rules.py:three Hopper-v5 {BRIEFLY}": "mujoco",
    f"evaluate rules.py:two maze-umaze {BRIEFLY}": "robotics",
    f"evaluate rules.py:first ALE/Pong-v5 {BRIEFLY}": "atari",
    f"evaluate rules.py:first MinAtar/Breakout-v1 {BRIEFLY}": "minatar",
    f"evaluate run Pendulum-v1 {BRIEFLY} --video swing.mp4": "video",
    "train Pendulum-v1 --budget 400 --out watched --tensorboard": "tensorboard",
    "study tiny.toml --out study --workers 1": "study",
    "report run": "study",
    "data recorded --to minari swing-v0": "datasets",
    "export run policy.onnx": "onnx",
}
"""Commands, and the extra that each needs."""
ONLY_ON_3_14 = {"robotics", "atari", "datasets"}


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{done.stderr}\n{shlex.join(done.args)} failed with exit status {done.returncode}.")
    return done.stdout


def build_wheel(folder):
    """Returns the wheel, and what is wrong with it. It is built from the source archive, as a release is."""
    call("uv", "build", "--out-dir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    tracked = {name.removeprefix("src/") for name in call("git", "ls-files", "src", cwd=ROOT).splitlines()}
    missing = (tracked | {"offbeat/py.typed"}) - set(zipfile.ZipFile(wheel).namelist())
    return wheel, [f"The wheel lacks {name}." for name in sorted(missing)]


def problems_with(python, url, folder):
    """Yields each thing that goes wrong in one new environment."""
    venv = folder / "venv"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    environment["XDG_CACHE_HOME"] = str(folder.parent / "cache")

    def install(extras, *options):
        call("uv", "pip", "install", "--python", venv, *options, f"offbeat-rl{extras} @ {url}", cwd=folder)

    def offbeat(command):
        arguments = [venv / "bin" / "offbeat", *command.split()]
        return subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True)

    def failures(commands):
        for command in commands:
            if (done := offbeat(command)).returncode:
                yield f"offbeat {command} failed:\n{done.stderr}"

    call("uv", "venv", "--python", python, venv)
    for name, text in FILES.items():
        (folder / name).write_text(text)
    install("")
    yield from failures(MAIN_JOB)
    if "quick" not in [row["preset"] for row in json.loads(offbeat("study --json").stdout or "[]")]:
        yield "offbeat study lists no presets."
    for command, extra in NEEDS.items():
        done = offbeat(command)
        if done.returncode != 2 or len(done.stderr.splitlines()) != 1 or f"[{extra}]" not in done.stderr:
            yield f"offbeat {command} does not ask for {extra} in one sentence:\n{done.stderr}"
    install("[cuda]", "--dry-run")
    version = call(venv / "bin" / "python", "--version")
    extras = set(NEEDS.values()) - (set() if "3.14." in version else ONLY_ON_3_14)
    install("[all]" if "3.14." in version else f"[{','.join(extras)}]")
    usable = [command for command, extra in NEEDS.items() if extra in extras]
    yield from failures([*usable, MAIN_JOB[-1].replace("plant", "plant-with-extras")])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pythons", nargs="*", default=["3.14", "3.15"], help="versions, or interpreters")
    pythons = parser.parse_args().pythons
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    untried = extras.keys() - {*NEEDS.values(), "all", "cuda", "dev"}
    with tempfile.TemporaryDirectory() as scratch:
        wheel, problems = build_wheel(Path(scratch))
        problems += [f"No command here tries the extra {extra}." for extra in sorted(untried)]
        for python in pythons:
            for source, url in {"wheel": wheel.as_uri(), "git": f"git+{ROOT.as_uri()}"}.items():
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    found = list(problems_with(python, url, Path(folder)))
                print(f"{python}, from {source}: {'FAILED' if found else 'ok'}", flush=True)
                problems += [f"{python}, from {source}: {problem}" for problem in found]
    sys.exit("\n".join(problems) or 0)


if __name__ == "__main__":
    main()
