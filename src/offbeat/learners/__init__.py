"""One file for each learner."""

from offbeat.learners.base import Learner
from offbeat.learners.bc import BC
from offbeat.learners.bcq import BCQ
from offbeat.learners.calql import CQL, CalQL
from offbeat.learners.crr import CRR
from offbeat.learners.discrete_cql import DiscreteCQL
from offbeat.learners.iql import IQL
from offbeat.learners.norm_dqn import NormDQN
from offbeat.learners.norm_iql import NormIQL
from offbeat.learners.norm_sac import NormSAC
from offbeat.learners.pex import PEX
from offbeat.learners.rainbow import Rainbow
from offbeat.learners.sac import SAC

LEARNERS: dict[str, type[Learner]] = {
    learner.__name__.lower(): learner
    for learner in (SAC, NormSAC, IQL, NormIQL, CalQL, CQL, PEX, Rainbow, NormDQN, DiscreteCQL, BCQ, CRR, BC)
}
"""By the names that settings and TOML recipes use. For discrete actions, `cql` means `discretecql`."""
