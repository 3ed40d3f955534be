"""The names for trying your own ideas in training a network. docs/pinns.md shows each."""

from pdesym.models.architectures import FourierFeatures, ModifiedMlp
from pdesym.training.balancing import Causal, GradientNorm, Ntk
from pdesym.training.resampling import ByResidual, Interior
from pdesym.training.terms import LossTerm

__all__ = ["ByResidual", "Causal", "FourierFeatures", "GradientNorm", "Interior", "LossTerm", "ModifiedMlp", "Ntk"]
