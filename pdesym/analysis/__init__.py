"""What can be said of a problem without solving it: verification, manufactured solutions and well-posedness."""

from pdesym.analysis.posedness import Analysis, check
from pdesym.analysis.report import Check, Verification
from pdesym.analysis.verification import refute, verify

__all__ = ["Analysis", "Check", "Verification", "check", "refute", "verify"]
