"""FTRL-Proximal as a scikit-learn classifier."""

from clickodds.sklearn.classifier import FTRLClassifier

__all__ = ["FTRLClassifier"]
