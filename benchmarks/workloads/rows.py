"""What the speed benchmark measures, and its targets. A new row is one entry in `ROWS`.

Every learner of continuous actions has two hidden layers of 256 and batches of 256. Those of discrete actions
have our default sizes, in the peers too. Online, each makes one update a step.
"""

from dataclasses import dataclass, field, replace

# Products of 256x256x256 in one update. A pass through a network is one, and training it is three.
SAC = 16  # target 1 + 2, critics 6, policy 3, and 4 through the critics
IQL = 16  # targets 2, V 3, the new V at both states 2, critics 6, policy 3
PEX = 24  # IQL's, the two proposals 2, their values 4, and the chosen one's 2
CALQL = 214  # policy 3 + 4, next policy 1, 10 backed-up actions 20, critics on 31 actions 186

SB3 = "Stable-Baselines3"


@dataclass(frozen=True, eq=False)
class Line:
    """One measurement."""

    who: str
    setting: str
    workload: str
    """`file.py:function` in this folder, called with `seconds` and the `arguments`."""
    arguments: dict = field(default_factory=dict)
    cores: int = 1
    peer: str | None = None
    """The requirements file of the virtual environment to run in; None is the current one."""
    products: int = 0
    against: dict = field(default_factory=dict)
    """For each rival's `who`, the least ratio wanted, or None for no target."""
    under: float | None = None
    """The target, where less is better."""
    primed: bool = False
    """Run once unrecorded first, to fill the compilation cache."""
    once: bool = False
    """Not repeated, to save time."""
    quick: dict = field(default_factory=dict)
    """The arguments that `--quick` replaces."""

    @property
    def precision(self):
        return self.arguments.get("precision", "float32")

    @property
    def label(self):
        return f"{self.who}, {self.setting}" if self.setting else self.who

    def __str__(self):
        return f"{self.workload} ({self.label}; {self.cores} {'core' if self.cores == 1 else 'cores'})"


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    lines: list
    """In the order they are run: ours and the peers' by turns."""


def ours(function, precision, products, against, cores=1, who="offbeat", **arguments):
    workload, arguments = f"with_offbeat.py:{function}", {"precision": precision, **arguments}
    return Line(who, precision, workload, arguments, cores, products=products, against=against)


def baselines(who, peer, block, cores=1):
    setting = "default" if block == 1 else f"blocks of {block}"
    return Line(who, setting, "with_baselines.py:sac", {"peer": peer, "block": block}, cores, peer, SAC)


def baselines_dqn(who, peer, block):
    arguments = {"peer": peer, "block": block}
    return Line(who, f"blocks of {block}", "with_baselines.py:dqn", arguments, peer=peer)


def d3rlpy(function, products, cores=1):
    return Line("d3rlpy", "", f"with_d3rlpy.py:{function}", {}, cores, "d3rlpy", products)


def once(line):
    return replace(line, once=True)


def startup(recipe):
    return Line("offbeat", recipe, "with_offbeat.py:startup", {"recipe": recipe}, under=2, primed=True)


CEILING = {
    precision: Line("best of JAX and NumPy", precision, "bare.py:products", {"precision": precision})
    for precision in ("bfloat16", "float32")
}

ROWS = {
    "ceiling": Row("Products of 256x256x256", "GFLOP/s", list(CEILING.values())),
    "sac": Row(
        "SAC on Hopper-v5",
        "steps/s",
        [
            once(baselines("SBX", "sbx", 1)),
            ours("sac", "bfloat16", SAC, {"SBX": 2, SB3: 5}),
            baselines("SBX", "sbx", 64),
            ours("sac", "float32", SAC, {"SBX": 1.2, SB3: None}),
            baselines(SB3, "sb3", 16),
            ours("sac", "bfloat16", SAC, {"SBX": None}, cores=2),
            once(baselines("SBX", "sbx", 64, cores=2)),
            ours("sac", "float32", SAC, {"SBX": None}, cores=2),
        ],
    ),
    "iql": Row(
        "IQL",
        "updates/s",
        [
            ours("offline", "bfloat16", IQL, {"d3rlpy": 6}, learner="IQL"),
            d3rlpy("iql", IQL),
            ours("offline", "float32", IQL, {"d3rlpy": None}, learner="IQL"),
            ours("offline", "bfloat16", IQL, {}, cores=2, learner="IQL"),
            ours("offline", "float32", IQL, {}, cores=2, learner="IQL"),
        ],
    ),
    "calql": Row(
        "Cal-QL",
        "updates/s",
        [
            ours("offline", "bfloat16", CALQL, {"d3rlpy": 3}, learner="CalQL"),
            d3rlpy("calql", CALQL),
            once(ours("offline", "float32", CALQL, {"d3rlpy": None}, learner="CalQL")),
        ],
    ),
    "finetune": Row(
        "Fine-tuning on Hopper-v5",
        "steps/s",
        [
            ours("finetune", "bfloat16", IQL, {"our SAC": 0.7}, who="our IQL", learner="IQL"),
            ours("sac", "bfloat16", SAC, {}, who="our SAC"),
            ours("finetune", "bfloat16", PEX, {"our SAC": 0.7}, who="our PEX", learner="PEX"),
        ],
    ),
    "rollouts": Row(
        "Playing Hopper-v5",
        "steps/s",
        [
            Line("offbeat", "Select", "with_offbeat.py:select", against={"bare simulator": 0.5}),
            Line("bare simulator", "", "bare.py:simulator"),
            Line("offbeat", "Collect", "with_offbeat.py:collect", against={"bare simulator": 0.5}),
        ],
    ),
    "atari-cql": Row(
        "Discrete CQL on Atari frames",
        "updates/s",
        [Line("offbeat", "", "with_offbeat.py:atari_cql", against={"d3rlpy": 3}), d3rlpy("atari_cql", 0)],
    ),
    "dqn": Row(
        "DQN on CartPole-v1",
        "steps/s",
        [
            baselines_dqn("SBX", "sbx", 64),
            Line("offbeat", "blocks of 64", "with_offbeat.py:dqn", against={"SBX": 2, SB3: 2}),
            baselines_dqn(SB3, "sb3", 64),
        ],
    ),
    "atari-collect": Row(
        "Playing ALE/Pong-v5",
        "steps/s",
        [
            Line(
                "offbeat", "Collect", "with_offbeat.py:atari_collect", against={"emulator and network": 0.5}
            ),
            Line("emulator and network", "", "with_offbeat.py:atari_bare"),
        ],
    ),
    "startup": Row(
        "Launch to first block of updates, compilation cached", "s", [startup("sac"), startup("iql-buffer")]
    ),
    "copies": Row(
        "SAC on a simulator that sleeps 50 ms a step",
        "steps/s",
        [
            Line("8 copies", "", "with_offbeat.py:copies", {"envs": 8}, against={"one copy": 7}),
            Line("one copy", "", "with_offbeat.py:copies", {"envs": 1}, once=True),
        ],
    ),
    "rig": Row(
        "Between two steps with whole-episode blocks, 99.9th percentile",
        "µs",
        [Line("offbeat", "auto", "with_offbeat.py:between_steps", under=1000)],
    ),
    "slow": Row(
        "`Online` beyond a simulator that sleeps 20 ms a step",
        "%",
        [Line("offbeat", "NormSAC", "with_offbeat.py:slow_simulator", under=5, cores=n) for n in (1, 2)],
    ),
    "policy": Row("One `policy(observation)`", "µs", [Line("offbeat", "", "with_offbeat.py:act", under=50)]),
    "memory": Row(
        "Peak resident memory, 1M Hopper-v5 steps",
        "MB",
        [
            Line(
                "offbeat",
                "SAC with one update per 100 steps",
                "with_offbeat.py:memory",
                {"steps": 1_000_000},
                under=1000,
                once=True,
                quick={"steps": 2_000},
            )
        ],
    ),
}
