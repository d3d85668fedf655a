"""One file for each learner."""

from offbeat.learners.base import Learner
from offbeat.learners.calql import CQL, CalQL
from offbeat.learners.iql import IQL
from offbeat.learners.pex import PEX
from offbeat.learners.sac import SAC

LEARNERS: dict[str, type[Learner]] = {
    learner.__name__.lower(): learner for learner in (SAC, IQL, CalQL, CQL, PEX)
}
"""By the names that settings and TOML recipes use. For discrete actions, `cql` means `discretecql`."""
