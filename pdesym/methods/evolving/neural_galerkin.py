"""Neural Galerkin (Bruna, Peherstorfer and Vanden-Eijnden), on fixed points."""

from torch import Tensor

from pdesym.methods.evolving.network import SpaceNetwork
from pdesym.training.runge_kutta import RungeKutta


def neural_galerkin(network: SpaceNetwork) -> RungeKutta:
    """The parameters move so that u' is nearest to the right side: the Dirac-Frenkel principle."""

    def velocity(t: float, theta: Tensor) -> Tensor:
        return network.velocity(t, theta, network.rates(t, theta))

    return RungeKutta(velocity, network.theta, network.relative, network.accuracy)
