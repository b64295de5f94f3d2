"""Known models, and Gymnasium and PettingZoo environments that play them.

Importing this package registers the `hf/...` ids.
"""

from hf_envs import _catalogue
from hf_envs._auxiliary import AuxiliaryEnv, AuxiliaryGameEnv
from hf_envs._environments import TabularEnv, TabularGameEnv, model_of
from hf_envs._models import TabularGame, TabularMDP
from hf_envs._signal_wrappers import AddCost, Reachability

__all__ = [
    "AddCost",
    "AuxiliaryEnv",
    "AuxiliaryGameEnv",
    "Reachability",
    "TabularEnv",
    "TabularGame",
    "TabularGameEnv",
    "TabularMDP",
    "model_of",
]

_catalogue.register()
