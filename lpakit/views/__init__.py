"""Figures, explorers and exercise checks. Only notebooks and the command line import this."""
