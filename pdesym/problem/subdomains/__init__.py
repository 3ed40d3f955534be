"""A jump on a curve, lowered to a copy of each field on either side and the conditions where the copies meet."""

from pdesym.problem.subdomains.splitting import Split, split_subdomains

__all__ = ["Split", "split_subdomains"]
