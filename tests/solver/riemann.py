"""Exact solutions of Riemann problems, as functions of x/t."""

import numpy as np
from scipy.optimize import brentq


def euler(left, right, speed, gamma=1.4):
    """Density, momentum and energy, from the density, velocity and pressure on each side."""

    def change(p, rho, _, own):
        if p > own:
            return (p - own) * np.sqrt(2 / rho / ((gamma + 1) * p + (gamma - 1) * own))
        return 2 * np.sqrt(gamma * own / rho) / (gamma - 1) * ((p / own) ** ((gamma - 1) / (2 * gamma)) - 1)

    p = brentq(lambda p: change(p, *left) + change(p, *right) + right[1] - left[1], 1e-14, 1e7, xtol=1e-15)
    u = left[1] - change(p, *left)

    def side(rho, v, own, u, s):
        """The left one."""
        c, ratio = np.sqrt(gamma * own / rho), p / own
        if p > own:
            behind = rho * ((gamma + 1) * ratio + gamma - 1) / ((gamma - 1) * ratio + gamma + 1)
            return np.where(s < (behind * u - rho * v) / (behind - rho), [[rho], [v], [own]], [[behind], [u], [p]])
        sound = ((2 * c + (gamma - 1) * (v - s)) / (gamma + 1)).clip(c * ratio ** ((gamma - 1) / (2 * gamma)), c)
        density = rho * (sound / c) ** (2 / (gamma - 1))
        return np.array([density, v + 2 * (c - sound) / (gamma - 1), own * (density / rho) ** gamma])

    mirrored = side(right[0], -right[1], right[2], -u, -speed) * [[1], [-1], [1]]
    rho, v, pressure = np.where(speed < u, side(*left, u, speed), mirrored)
    return rho, rho * v, pressure / (gamma - 1) + rho * v**2 / 2


def dam_break(left, right, speed):
    """Depth and discharge, at unit gravity, by Stoker; by Ritter on a dry bed."""
    sound = ((2 * np.sqrt(left) - speed) / 3).clip(0, np.sqrt(left))
    if right:
        h = brentq(lambda h: 2 * (left**0.5 - h**0.5) - (h - right) * np.sqrt((1 / h + 1 / right) / 2), right, left)
        sound = sound.clip(np.sqrt(h))
    depth, discharge = sound**2, 2 * sound**2 * (np.sqrt(left) - sound)
    is_ahead = speed > (2 * h * (left**0.5 - h**0.5) / (h - right) if right else np.inf)
    return np.where(is_ahead, right, depth), np.where(is_ahead, 0, discharge)


def scalar(flux, left, right, speed):
    """The entropy solution for any flux, by Osher's formula."""
    u = np.linspace(left, right, 4001)
    return (u[(np.sign(right - left) * (flux(u) - speed[:, None] * u)).argmin(1)],)
