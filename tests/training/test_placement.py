"""No method mixes a card's tensors with the host's, or hands them to NumPy. This needs no card."""

import numpy as np
import pytest
import torch

import pdesym
from pdesym.resources import shipped
from pdesym.solver import context

from . import mock_card

SHORT = {"protocol": True, "steps": 3, "points": 50, "hidden": (4, 4)}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("allen_cahn", {}),
        ("bouncing_ball", {}),
        ("drum", {}),
        ("inverse_diffusivity", {}),
        ("quenched_bar", {}),
        ("sod", {}),
        ("diffusion", SHORT | {"optimiser": "adam", "stages": ["ddr"]}),
    ],
)
def test_a_solve_keeps_its_tensors_on_the_card(name, settings, monkeypatch):
    monkeypatch.setattr(context, "choose_device", lambda *_: mock_card.CARD)
    with mock_card.MockCard() as card:
        solution = pdesym.solve(pdesym.load(shipped("specs") / f"{name}.pde"), tol=0.1, memory=2, **settings)
        assert mock_card.is_on_card(solution.models[0].constants)
    assert card.refused == set()


def test_the_mock_refuses_what_a_card_does(monkeypatch):
    monkeypatch.setattr(mock_card, "PACKAGE", __file__)
    with mock_card.MockCard() as card:
        ones = torch.ones(3, device=mock_card.CARD)
        np.asarray(2 * ones), ones + torch.ones(3), ones[torch.arange(2)].cpu().numpy()
    assert {line.split()[-1] for line in card.refused} == {"__array__", "add"}
