"""The names for trying your own ideas in training a network. docs/pinns.md shows each."""

from pdesym.methods.evolving.ceens import Ceens
from pdesym.methods.evolving.network import SpaceNetwork
from pdesym.methods.evolving.neural_galerkin import neural_galerkin
from pdesym.models.architectures import FourierFeatures, ModifiedMlp
from pdesym.training.balancing import Causal, GradientNorm, Ntk
from pdesym.training.likelihood import Likelihood
from pdesym.training.resampling import ByResidual, Interior
from pdesym.training.runge_kutta import RungeKutta
from pdesym.training.stepping import Step, inside
from pdesym.training.terms import LossTerm

__all__ = [
    "ByResidual",
    "Causal",
    "Ceens",
    "FourierFeatures",
    "GradientNorm",
    "Interior",
    "Likelihood",
    "LossTerm",
    "ModifiedMlp",
    "Ntk",
    "RungeKutta",
    "SpaceNetwork",
    "Step",
    "inside",
    "neural_galerkin",
]
