"""Cells to examples."""
